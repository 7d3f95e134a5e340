"""Code that several nodeherd services share."""
