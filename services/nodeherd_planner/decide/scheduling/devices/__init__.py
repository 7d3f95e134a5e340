"""Dynamic resource allocation: which devices a claim would get on each node."""
