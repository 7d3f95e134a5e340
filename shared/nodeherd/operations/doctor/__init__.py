"""Checks of an installation and its surroundings. None changes anything."""
