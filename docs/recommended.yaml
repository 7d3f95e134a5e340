# The recommended settings, for `--config`. scale-down.md says what they do.

# Retire any node whose pods would cost less elsewhere.
replace-with-cheaper: true

# An eviction must save about four dollars a month.
replace-cost-per-pod: 0.006

# Shrinking ReplicaSets empty whole nodes, which spares evictions.
set-pod-deletion-cost: true

# Old and new nodes are both paid for until the drains end.
max-drain-parallelism: 4

# Evictions wait until their soft taints are in place.
max-bulk-soft-taint-count: 50
