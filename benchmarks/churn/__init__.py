"""What jobs that come and go cost: the controller's memory, and room in etcd."""
