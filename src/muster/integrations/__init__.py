"""The kinds of job. Each integration is one folder, and `registry` lists them.

`managed` is not an integration, but the base of the kinds whose pods muster creates. All the code
here is pure, except in each integration's `controllers`.
"""
