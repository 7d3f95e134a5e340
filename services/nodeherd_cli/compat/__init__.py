"""The command lines of the programs that nodeherd replaces."""
