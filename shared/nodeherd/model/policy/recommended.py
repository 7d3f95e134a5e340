"""The settings that we recommend over the defaults. `make docs` writes docs/recommended.yaml."""

from msgspec.structs import replace

from nodeherd.model.policy import Policy

# By field of the scale-down policy: the value, and why.
RECOMMENDED: dict[str, tuple[bool | float, str]] = {
    "replace_with_cheaper": (True, "Retire any node whose pods would cost less elsewhere."),
    "replace_cost_per_pod": (0.006, "An eviction must save about four dollars a month."),
    "set_pod_deletion_cost": (
        True,
        "Shrinking ReplicaSets empty whole nodes, which spares evictions.",
    ),
    "max_drain_parallelism": (4, "Old and new nodes are both paid for until the drains end."),
    "max_bulk_soft_taint_count": (50, "Evictions wait until their soft taints are in place."),
}


def with_recommended(policy: Policy) -> Policy:
    """A setting that has been changed from its default is left as it is."""
    default = Policy().down
    changes = {
        name: value
        for name, (value, _) in RECOMMENDED.items()
        if getattr(policy.down, name) == getattr(default, name)
    }
    return replace(policy, down=replace(policy.down, **changes))
