"""Computes a recorded plan again, and runs a failed action again."""
