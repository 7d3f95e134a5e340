"""Carries out actions, one short step at a time."""
