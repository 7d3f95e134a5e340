"""Counts of machines, from the cloud's side."""

from collections import Counter

from nodeherd.model.keys import RETIRING_TAINT


def asked_for(world):
    """The groups' sizes, and the machines that run outside them."""
    return sum(group.desired for group in world.aws.account.groups.values()) + len(detached(world))


def detached(world):
    members = {name for group in world.aws.account.groups.values() for name in group.members}
    return [machine for machine in world.aws.datacenter.machines() if machine.id not in members]


def unmet(world):
    """The launches that `cheap` still owes."""
    group = world.aws.account.group("cheap")
    return max(group.desired - len(group.counted(world.now)), 0)


def just_diverted(world):
    """Machines of `cheap` that are booting in another zone than a detached one has left empty."""
    group, wanted = world.aws.account.group("cheap"), Counter(one.zone for one in detached(world))
    machines = [member.machine for member in group.counted(world.now)] if wanted else []
    booting = [one for one in machines if world.now < one.ready_at]
    new, spread = (Counter(one.zone for one in some) for some in (booting, machines))
    least = min(spread[zone] for zone in group.zones)
    return {m.name for m in booting if new[m.zone] > wanted[m.zone] or spread[m.zone] > least + 1}


def leaving(world):
    tainted = [node for node in world.cluster.nodes.values() if node.has_taint(RETIRING_TAINT)]
    running = tainted and {machine.name for machine in world.aws.datacenter.machines()}
    return [node for node in tainted if node.key in running]


def is_full(world):
    return 0 < world.setting.most_nodes <= asked_for(world)
