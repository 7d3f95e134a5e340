"""Slack commands and notices. It holds credentials for Slack and Redis, and no others."""
