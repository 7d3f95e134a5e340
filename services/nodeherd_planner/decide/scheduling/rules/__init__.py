"""The scheduler's hard rules. Each has a `check(layout, shape)` that yields `Check`s."""
