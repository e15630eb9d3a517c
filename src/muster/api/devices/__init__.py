"""What the claims of Dynamic Resource Allocation mean for quota and for placement."""
