"""The reasons for a node to leave. Each is a module, and a line in this list."""

from nodeherd_planner.decide.disruption.methods import cheaper, outdated, unneeded, unregistered

# An earlier method has the first claim on budgets, and on room for pods.
METHODS = (
    outdated.METHOD,
    cheaper.METHOD,
    unneeded.METHOD,
    unregistered.METHOD,
)
