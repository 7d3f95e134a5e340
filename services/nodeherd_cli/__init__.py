"""The `nodeherd` command."""
