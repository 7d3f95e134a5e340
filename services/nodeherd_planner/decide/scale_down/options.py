"""A group's own values for scale-down's flags."""

import msgspec

from nodeherd.model.groups import Group
from nodeherd.model.policy.scale_down import ScaleDownPolicy


def policy_for(group: Group, policy: ScaleDownPolicy) -> ScaleDownPolicy:
    own = {
        name: value
        for name, value in msgspec.structs.asdict(group.options).items()
        if value is not None and name in policy.__struct_fields__
    }
    return msgspec.structs.replace(policy, **own)
