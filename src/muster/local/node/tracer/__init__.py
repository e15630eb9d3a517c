"""Mounts without namespaces, for a machine that denies those to its users, as Ubuntu 24.04 does.

A process may still trace its own children. A seccomp filter stops the container at each system
call that takes a path, and the tracer rewrites the paths that lead through a mount. All other calls
run untouched. One tracer runs for each container, so this imports only the standard library.
"""
