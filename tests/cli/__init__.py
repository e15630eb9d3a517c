"""The commands, on the local cluster. As a package, it stops its cluster when it is done."""
