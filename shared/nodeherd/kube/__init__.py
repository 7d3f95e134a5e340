"""The Kubernetes API client, and API objects turned into records."""
