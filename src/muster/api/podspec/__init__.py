"""What a pod template requests and where it may run, and the changes that muster makes to one."""
