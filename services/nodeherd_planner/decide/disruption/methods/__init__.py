"""The reasons to move pods, or to end a machine. Each is a module, and a line in this list."""

from nodeherd_planner.decide.disruption.methods import (
    cheaper,
    daemon_room,
    outdated,
    unhealthy,
    unneeded,
    unregistered,
)

# An earlier method has the first claim on budgets, and on room for pods.
METHODS = (
    unhealthy.METHOD,
    outdated.METHOD,
    cheaper.METHOD,
    unneeded.METHOD,
    daemon_room.METHOD,
    unregistered.METHOD,
)
