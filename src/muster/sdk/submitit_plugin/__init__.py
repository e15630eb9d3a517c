"""A submitit executor: `submitit.AutoExecutor(folder, cluster="muster")`."""
