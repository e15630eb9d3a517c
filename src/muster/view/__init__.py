"""Jobs and queues as people see them. Pure, and shared by everything that shows them.

The views are also the JSON output, so a field may be added but never renamed, removed or retyped.
"""
