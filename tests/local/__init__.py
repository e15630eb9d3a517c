"""The local cluster, running real processes. As a package, it stops its cluster when it is done."""
