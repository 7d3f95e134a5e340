"""Money: what the groups' machines cost, whom that is for, and what a plan changes."""
