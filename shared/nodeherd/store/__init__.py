"""What the services keep in Redis."""
