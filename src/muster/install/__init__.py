"""Installing, upgrading and uninstalling muster. The command line runs this, never a reconciler."""
