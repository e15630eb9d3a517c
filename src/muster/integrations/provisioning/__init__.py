"""The admission check that asks an autoscaler for a job's nodes, with a ProvisioningRequest."""
