"""What can happen in a story. A move is a function's name and its arguments."""

from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from nodeherd.model.buffers import CapacityBuffer, PodTemplate
from nodeherd.model.cycling import NewRequest, Phase
from nodeherd.model.cycling_actions import CancelRequest
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pause_changes import PauseWork, ResumeWork
from nodeherd.model.pauses import Activity, Pause
from nodeherd.model.quantities import CPU
from nodeherd.model.records import Config
from nodeherd.model.selectors import Taint
from nodeherd.store.epoch import EpochEnded
from nodeherd.store.ledger import step_of
from nodeherd_lab.aws.errors import denial
from nodeherd_lab.datacenter import Chooser
from tests.simulation.demand import AGENT, SPECIAL_APPS, add_special_app
from tests.simulation.machines import leaving, unmet
from tests.simulation.setbacks import Kind
from tests.simulation.workers import Trap
from tests.simulation.world import READ_LAG
from tests.support import clouds
from tests.support.cycling import request_spec

CLOUD_WRITES = ("SetDesiredCapacity", "TerminateInstance*", "SetInstanceProtection", "*tachInst*")
API_WRITES = ("node patch", "eviction", "ConfigMap", "request update")
SPOT_NOTICE = Taint("aws-node-termination-handler/spot-itn", "NoSchedule")


class Part(StrEnum):
    """Something for nodeherd to do. Events, hints and soft taints come with each."""

    GROW = "grow"
    CANCEL = "cancel"
    UNREGISTERED = "unregistered"
    SCALE_DOWN = "scale-down"
    REPLACE = "replace"
    INTERRUPT = "interrupt"
    CYCLE = "cycle"
    HEAL = "heal"
    PLACE = "place"


class Option(StrEnum):
    """A setting that is off by default, and that some stories turn on and give work."""

    REPAIR = "repair"
    SURGE = "surge"
    DAEMON_ROOM = "room for a DaemonSet"
    SPARE_ROOM = "spare room"


class Move(NamedTuple):
    play: Callable
    weight: float
    choices: tuple
    parts: set


MOVES = {}
_SCALING = (Part.GROW, Part.SCALE_DOWN, Part.CANCEL, Part.UNREGISTERED, Part.PLACE)


def move(weight, *choices, parts=()):
    """Registers a move: how often it is drawn, the values that each argument may take, and the
    parts whose stories have it. One that names no part is in all."""

    def register(function):
        MOVES[function.__name__] = Move(function, weight, choices, set(parts))
        return function

    return register


@move(9, (1, 2, 3, 5, 8, 13, 25, 25))
def wait(world, seconds):
    world.run(seconds, pace=1 if seconds < 10 else 2)


@move(6, ("web", "web", "db"), (0, 1, 2, 3, 4, 5, 9, 14, 17), parts=_SCALING)
def scale(world, app, replicas):
    world.happened["new demand"] += 1
    if replicas > world.cluster.apps[app].replicas:
        world.needed_again_at |= {node.key: world.now for node in leaving(world)}
    world.cluster.apps[app].replicas = replicas


@move(6, SPECIAL_APPS, (0, 1, 2, 3), parts=[Part.PLACE])
def run_special_pods(world, app, replicas):
    if app not in world.cluster.apps:
        add_special_app(world.cluster, app, world.setting.zones[-1])
    # A volume serves one pod.
    scale(world, app, min(replicas, 1) if app == "stateful" else replicas)


@move(2, range(5), parts=(*_SCALING, Part.REPLACE))
def run_pinned_pods(world, replicas):
    world.happened["pinned pod"] += replicas
    scale(world, "batch", replicas)


@move(1, parts=(Part.SCALE_DOWN, Part.REPLACE))
def land_pinned_pod_behind_next_approval(world):
    """A binding that began before the taint ends once the drain has begun."""
    world.happened["new demand"] += 1
    world.happened["pinned pod"] += 1
    world.cluster.late_bindings += 1


@move(1, range(12), parts=(*_SCALING, Part.REPLACE, Part.INTERRUPT))
def cordon(world, index):
    nodes = [node for node in world.cluster.nodes.values() if not node.cordoned]
    if nodes and not world.cordoned_by_hand:
        node = nodes[index % len(nodes)]
        world.cordoned_by_hand.add(node.key)
        world.cluster.put_node(replace(node, cordoned=True))
        # It can fail the request whose replacement it was.
        world.setbacks.add(Kind.BAD_MACHINE, 0, once=True, start=node.created_at)


@move(1, (True, False, False))
def pause(world, paused):
    """A person sets or lifts their own pause, and no other."""
    entries = world.cluster.config(PAUSES_CONFIG)
    entries.pop("all", None)
    world.setbacks.end(Kind.PAUSE)
    if paused:
        entries["all"] = '{"version": 1}'
        world.setbacks.add(Kind.PAUSE)
    world.cluster.put(Config(PAUSES_CONFIG, entries))


@move(0.5, (None, Activity.SCALE_UP, Activity.SCALE_DOWN, Activity.CYCLE))
def ask_for_pause(world, activity):
    world.setbacks.add(Kind.PAUSE, 30)
    _ask(world, PauseWork(Pause(1, activity, until=world.now + 30)))


@move(0.5)
def ask_to_resume(world):
    _ask(world, ResumeWork())


@move(2, (0, 0.3), (0, 0.5, 1), (0, 0.4))
def lose_double_and_delay_tasks(world, lost, doubled, delayed):
    world.mail_faults = (lost, doubled, delayed)
    world.setbacks.end(Kind.DELAY)
    if lost or delayed:
        world.setbacks.add(Kind.DELAY)


@move(4, range(6), range(1, 40))
def crash(world, worker, at_call):
    _set_trap(world, worker, "crash", at_call)


@move(3, range(6), range(1, 40))
def lose_reply(world, worker, at_call):
    _set_trap(world, worker, "lose-reply", at_call)


@move(4, range(6), range(1, 40), (0, 2, 10, 45))
def stall(world, worker, at_call, seconds):
    _set_trap(world, worker, "stall", at_call, seconds)


@move(2)
def wipe_redis(world):
    world.store.redis.flushall()


@move(1, (3, 20, 90))
def blind_watcher(world, seconds):
    world.watcher.blind_until = world.now + seconds
    world.setbacks.add(Kind.DELAY, seconds)


@move(2, (0, READ_LAG - 0.5))
def stale_reads(world, lag):
    world.aws.faults.read_lag = lag


@move(2, CLOUD_WRITES)
def lose_cloud_reply(world, operation):
    world.aws.faults.lose_reply(operation)


@move(1, (*CLOUD_WRITES, "Describe*"), (1, 4))
def throttle(world, operation, times):
    world.aws.faults.throttle(operation, times=times)
    left = list(range(times))

    def note(_call):
        if left:
            left.pop()
            world.setbacks.add(Kind.DELAY, 0)

    world.aws.faults.before(operation, note)


@move(1, CLOUD_WRITES, (5, 20, 60))
def refuse_cloud_writes(world, operation, seconds):
    """As when a person breaks our IAM policy, and mends it later."""
    world.happened["refusal"] += 1
    until = world.now + seconds

    def refuse(call):
        if world.now < until:
            world.setbacks.add(Kind.REFUSED_CLOUD_WRITE, 0)
            raise denial(f"{call.service}:{call.operation}")

    world.aws.faults.before(operation, refuse)


@move(1, API_WRITES, (5, 20, 60))
def refuse_api_writes(world, write, seconds):
    world.happened["refusal"] += 1
    world.cluster.refused_until[write] = world.now + seconds
    world.setbacks.add(Kind.REFUSED_NODE_PATCH if write == "node patch" else Kind.DELAY, seconds)


@move(1, range(3), parts=[Part.CANCEL])
def run_out_of_capacity(world, after):
    world.happened["no capacity"] += 1
    if world.out_of_stock:
        world.late_launches += min(unmet(world), after)
    world.out_of_stock = True
    world.setbacks.add(Kind.STOCK_OUT)
    world.aws.datacenter.run_out_of_capacity("cheap", after=after)


@move(0)
def restock(world):
    if world.out_of_stock:
        world.late_launches += unmet(world)
    world.out_of_stock = False
    world.setbacks.end(Kind.STOCK_OUT)
    world.aws.datacenter.restore_capacity("cheap")


@move(2, parts=[Part.CANCEL])
def land_launches_at_next_cancellation(world):
    waiting = [True]

    def land(call):
        group, size = call.params["AutoScalingGroupName"], call.params["DesiredCapacity"]
        if size < world.aws.desired(group) and waiting and waiting.pop():
            restock(world)
            world.aws.advance()

    world.aws.faults.before("SetDesiredCapacity", land)


@move(1, ("cheap", "dear"), (1, 2), parts=[Part.UNREGISTERED])
def never_register(world, group, count):
    world.happened["bad launch"] += 1
    world.aws.datacenter.never_register(group, count=count)


@move(2, range(12), (0, 10), parts=[Part.INTERRUPT])
def interrupt(world, index, notice):
    """The cloud takes a machine back, `notice` seconds after its Node is tainted."""
    if machine := _some_machine(world, index):
        _lose(world, machine)
        node = world.cluster.nodes[machine.name]
        world.cluster.put_node(replace(node, taints=(*node.taints, SPOT_NOTICE)))
        world.run(notice)
        if machine in world.aws.datacenter.machines():
            world.interrupted.add(machine.name)
            world.aws.datacenter.terminate(machine, Chooser.CLOUD, "interrupted")


@move(2, range(12), parts=[Part.INTERRUPT])
def turn_unready(world, index):
    if machine := _some_machine(world, index):
        _lose(world, machine)
        machine.healthy = False


@move(0)
def add_daemon_set(world):
    world.happened["new demand"] += 1
    world.demand.node_cpu -= AGENT.shape.requests[CPU]
    world.cluster.put(AGENT)


@move(0)
def ask_for_spare_room(world, replicas):
    world.happened["new demand"] += 1
    world.demand.other_pods["spare"] = replicas
    buffer = CapacityBuffer("default/spare", "uid", "spare", replicas=replicas)
    world.cluster.put(PodTemplate("default/spare", world.cluster.apps["web"].workload.shape))
    world.cluster.put(buffer)


@move(0.1, parts=[Part.CYCLE])
def release_image(world):
    world.happened["new image"] += 1
    clouds.release_image(world.aws, "cheap", f"ami-{world.happened['new image']}")


@move(0.2, parts=[Part.CYCLE, Part.HEAL])
def request_cycle(world):
    world.happened["request"] += 1
    spec = request_spec("cheap", world.setting.concurrency, **world.setting.checks)
    name = f"by-hand-{world.happened['request']}"
    world.cluster.create_request(NewRequest("kube-system", name, spec, "test", ""))


@move(2, ("by Slack", "by kubectl", "delete"), parts=[Part.HEAL])
def stop_requests(world, how):
    cluster = world.cluster
    for request in [one for one in cluster.requests.values() if not one.standing.phase.is_final]:
        world.stopped.add(request.uid)
        if how == "delete":
            # Or the observer would ask again.
            cluster.others.clear()
            cluster.delete_request(request.key, request.uid)
        elif how == "by kubectl":
            cluster.cancel_request(request.key, "a person")
        else:
            _ask(world, CancelRequest(request.key, "a person"))


@move(0)
def end_requests_by_hand(world):
    """A person writes the phase, which leaves our finalizer on. Nothing heals after that."""
    world.cluster.others.clear()
    for request in list(world.cluster.requests.values()):
        world.stopped.add(request.uid)
        failed = replace(request.standing, phase=Phase.FAILED)
        world.cluster.put_request(replace(request, standing=failed))


@move(0.5, parts=[Part.HEAL])
def fail_health_checks(world):
    if world.setting.health_checks:
        world.setbacks.add(Kind.FAILING_CHECKS)
        world.agents.failing = True


@move(0.5, parts=[Part.HEAL])
def break_image(world):
    """Machines that are launched from now on never turn Ready."""
    world.happened["bad launch"] += 1
    world.setbacks.add(Kind.BROKEN_IMAGE)
    world.aws.datacenter.break_image(f"ami-{world.happened['new image']}")


def end_faults(world):
    """The story takes back what it did. A pause that nodeherd set by itself stays."""
    lose_double_and_delay_tasks(world, 0, 0, 0)
    world.cluster.refused_until.clear()
    world.aws.faults.clear()
    restock(world)
    for group in world.aws.account.groups:
        world.aws.datacenter.never_register(group, count=0)
    for machine in world.aws.datacenter.machines():
        machine.healthy = True
    world.agents.failing = False
    world.images_are_mended = True
    world.setbacks.end(Kind.FAILING_CHECKS, Kind.BROKEN_IMAGE)
    world.watcher.blind_until = 0
    pause(world, False)
    for worker in world.workers:
        worker.gate.trap = None


def _set_trap(world, worker, what, at_call, seconds=0):
    note = partial(world.setbacks.add, Kind.DELAY, seconds)
    world.workers[worker].gate.trap = Trap(what, at_call, seconds, note)


def _lose(world, machine):
    world.happened["lost node"] += 1
    world.lost.add(machine.name)
    world.spoiled.add(machine.name)
    world.setbacks.add(Kind.BAD_MACHINE, 0, once=True)


def _ask(world, intent):
    """As Slack's commands do. With no epoch, the person is told to try again."""
    # It must sort after every epoch's random id, or a seed would not always play the same.
    action_id = f"request-{world.dice.getrandbits(32)}"
    with suppress(EpochEnded):
        world.ledger.request(action_id, intent, "a person", world.now)
        world.wake(step_of(action_id))


def _some_machine(world, index):
    machines = [one for one in world.aws.datacenter.machines() if one.name in world.cluster.nodes]
    return machines[index % len(machines)] if machines else None
