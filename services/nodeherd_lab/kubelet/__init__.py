"""Plays the kubelet of every simulated machine, as far as the API server can see one."""
