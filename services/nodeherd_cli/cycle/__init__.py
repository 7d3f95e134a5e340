"""The parts of `nodeherd cycle`."""
