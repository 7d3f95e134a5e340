"""The Cloud protocol and its adapters."""
