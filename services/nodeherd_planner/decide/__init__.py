"""Pure decisions: the same inputs always give the same plan."""
