"""The client, against a real API server. As a package, it stops its cluster when it is done."""
