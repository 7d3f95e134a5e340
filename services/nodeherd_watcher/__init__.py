"""Publishes what changes in the cluster and the cloud, and fires timers."""
