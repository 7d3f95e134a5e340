"""The faults. Each is a generator that is handed the activity, and has three parts.

Up to its first `yield` it strikes, at once, while the activity is held at its moment. Up to the
second it lasts, shows that it was felt, and stops. Once the activity is over, it tidies up.
The sleeps are the lengths of the faults themselves.
"""

import json
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from nodeherd.model.keys import RETIRING_TAINT, WATCHER_LEASE
from nodeherd.store.locks import LOCK_SECONDS
from nodeherd_lab.faults import ALWAYS
from tests.faults.activities import CALLS, Moment
from tests.faults.cluster_watch import taints_of
from tests.faults.rig import GROUP, PATIENCE
from tests.support.lab_clients import nodes_of
from tests.support.waiting import wait_for

OUTAGE = 4
# Longer than the AWS client waits.
LATE = 17
EVERY_MOMENT = frozenset(Moment)
OF_SWEEPS = frozenset({Moment.REQUEUE})
OF_NODES = EVERY_MOMENT - OF_SWEEPS


@dataclass(frozen=True)
class Fault:
    name: str
    run: Callable
    # It hits only activities that depend on what it breaks.
    moments: frozenset = EVERY_MOMENT
    # Whether it is quick enough to be tried at all of an activity's moments in every run.
    quick: bool = False
    sentinel: bool = False


def kill(service, activity):
    rig = activity.rig
    victims = rig.serving(service)
    rig.retire(*victims)
    yield
    for victim in victims:
        rig.start(victim.name)
    yield


def freeze(service, outlast, activity):
    """A stand-in takes over, and then the frozen one wakes up beside it."""
    rig = activity.rig
    frozen = rig.serving(service)
    for child in frozen:
        child.process.send_signal(signal.SIGSTOP)
    yield
    stand_ins = [rig.start(child.name) for child in frozen]
    outlast(activity)
    for child in frozen:
        child.process.send_signal(signal.SIGCONT)
    yield
    for child in stand_ins:
        child.stop()
    rig.retire(*stand_ins)


def its_lease(activity):
    def leader():
        path = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{WATCHER_LEASE}"
        return activity.rig.api.get(path)["spec"]["holderIdentity"]

    frozen = leader()
    wait_for(lambda: leader() != frozen, "another leader", PATIENCE)


def its_locks(_activity):
    time.sleep(LOCK_SECONDS + 2)


def the_activity(activity):
    activity.wait_until_over()


def restart(server, dump, activity):
    redis = getattr(activity.rig, server)
    contents = dump(activity.rig, redis)
    redis.kill()
    yield
    time.sleep(1)
    redis.restore(contents) if contents else redis.start()
    yield


def wipe_redis(activity):
    activity.rig.redis.wipe()
    yield
    yield


def roll_resque_back(activity):
    """To the middle of a sweep that has since finished."""
    resque = activity.rig.resque
    dump = resque.dump()
    yield
    activity.wait_until_over()
    resque.restore(dump)
    yield


def fill(server, activity):
    client = getattr(activity.rig, server).client
    client.config_resetstat()
    client.config_set("maxmemory", 1)
    yield
    wait_for(lambda: "errorstat_OOM" in client.info("errorstats"), "a write to be refused")
    time.sleep(OUTAGE)
    client.config_set("maxmemory", 0)
    yield


def fail_over(activity):
    with activity.rig.pair.master_killed():
        yield
    yield


def restart_api_server(activity):
    server = activity.rig.lab.control_plane.api_server
    server.kill()
    yield
    server.start()
    yield


def expire_watches(activity):
    """With the event by which the API server says so. It cannot be made to on demand."""
    status = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}
    event = json.dumps({"type": "ERROR", "object": status}).encode() + b"\n"

    def is_between_events(connection):
        reply = connection.last_reply
        is_open = reply.endswith(b"\r\n") and not reply.endswith(b"0\r\n\r\n")
        return b"watch=true" in connection.last_request and is_open

    rig = activity.rig
    relists = len(rig.services.logged("listing again"))
    last_chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(event), event)
    rig.relays["the API server"].end(is_between_events, last_chunks)
    yield
    wait_for(
        lambda: len(rig.services.logged("listing again")) > relists, "the watcher to list again"
    )
    yield


def silence(server, activity):
    """Connections that were open never work again, and nobody is told."""
    relay = activity.rig.relays[server]
    swallowed = relay.swallowed
    relay.go_silent()
    yield
    wait_for(lambda: relay.swallowed > swallowed, "bytes to be lost")
    relay.recover()
    yield
    relay.close_silent()


def refuse_calls(how, activity):
    aws = activity.rig.aws
    earlier = len(aws.calls)
    getattr(aws.faults, how)("*", times=ALWAYS)
    yield
    _wait_for_failed_write(aws, earlier)
    time.sleep(OUTAGE)
    activity.rig.calm_the_cloud()
    yield


def lose_replies(activity):
    aws = activity.rig.aws
    earlier = len(aws.calls)
    for operation in CALLS.values():
        aws.faults.lose_reply(operation, times=2)
    yield
    _wait_for_failed_write(aws, earlier)
    yield


def _wait_for_failed_write(aws, earlier):
    wait_for(
        lambda: any(call.error for call in aws.calls[earlier:] if call.operation in CALLS.values()),
        "a write to fail",
    )


def answer_late(activity):
    """The write is carried out at once. No call is answered until its caller has given up."""
    late, until = [], time.monotonic() + LATE

    def delay(call):
        late.append(call.operation)
        time.sleep(max(until - time.monotonic(), 0))

    activity.rig.aws.faults.after("*", delay)
    yield
    wait_for(lambda: set(late) & set(CALLS.values()), "a write")
    yield


def resize_by_hand(change, activity):
    aws = activity.rig.aws
    with aws.datacenter.lock:
        aws.advance()
        earlier = len(aws.terminations)
        size = {"AutoScalingGroupName": GROUP, "DesiredCapacity": aws.desired(GROUP) + change}
        aws.call("autoscaling", "UpdateAutoScalingGroup", size)
        activity.rig.ended_by_hand += aws.terminations[earlier:]
    activity.added_by_hand, activity.taken_by_hand = max(change, 0), max(-change, 0)
    yield
    yield
    # The ledger outranks polls for a while after our last write, and must then give way.
    wait_for(lambda: activity.rig.believed_size() == aws.desired(GROUP), "the true size", PATIENCE)


def delete_node(activity):
    """The one that is retiring, or else the one that has just come. Its machine runs on."""
    api = activity.rig.api

    def in_action():
        nodes = nodes_of(api)
        retiring = [name for name, node in nodes.items() if RETIRING_TAINT in taints_of(node)]
        return retiring or [each.name for each in activity.new_machines() if each.name in nodes]

    api.request("DELETE", f"/api/v1/nodes/{wait_for(in_action, 'a node')[0]}")
    activity.taken_by_hand = 1
    yield
    yield


def _nothing(_rig, _redis):
    return None


def _everything(_rig, redis):
    return redis.dump()


def _an_old_dump(rig, _redis):
    return rig.old_dump


IN_CALLS = frozenset(CALLS)
# While machines boot, the actuator has nothing left to do.
OF_STEPS = OF_NODES - {Moment.BOOT}
# A group at its minimum cannot be lowered.
ONCE_GROWN = OF_NODES - {Moment.RESIZE}

FAULTS = (
    Fault("kill-watcher", partial(kill, "watcher")),
    Fault("wipe-redis", wipe_redis, quick=True),
    Fault("kill-planners", partial(kill, "planner"), OF_NODES),
    Fault("delete-node", delete_node, frozenset({Moment.BOOT, Moment.DRAIN})),
    Fault("restart-redis-empty", partial(restart, "redis", _nothing)),
    Fault("cloud-throttles", partial(refuse_calls, "throttle"), IN_CALLS),
    Fault("kill-janitor", partial(kill, "janitor"), OF_SWEEPS),
    Fault("silence-redis", partial(silence, "Redis")),
    Fault("restart-resque", partial(restart, "resque", _everything), OF_SWEEPS),
    Fault("kill-actuator", partial(kill, "actuator"), OF_STEPS),
    Fault("expire-watches", expire_watches, quick=True),
    Fault("freeze-watcher", partial(freeze, "watcher", its_lease)),
    Fault("restore-old-redis", partial(restart, "redis", _an_old_dump), quick=True),
    Fault("cloud-fails", partial(refuse_calls, "fail"), IN_CALLS),
    Fault("restart-api-server", restart_api_server),
    Fault("raise-by-hand", partial(resize_by_hand, +1), OF_NODES),
    Fault("freeze-janitor", partial(freeze, "janitor", the_activity), OF_SWEEPS),
    Fault("cloud-answers-late", answer_late, IN_CALLS),
    Fault("fill-resque", partial(fill, "resque"), OF_SWEEPS),
    Fault("freeze-actuator", partial(freeze, "actuator", its_locks), OF_STEPS),
    Fault("restart-redis", partial(restart, "redis", _everything)),
    Fault("silence-api-server", partial(silence, "the API server")),
    Fault("cloud-loses-replies", lose_replies, IN_CALLS, quick=True),
    Fault("restore-old-resque", roll_resque_back, OF_SWEEPS),
    Fault("freeze-planners", partial(freeze, "planner", the_activity), OF_NODES),
    Fault("fill-redis", partial(fill, "redis")),
    Fault("lower-by-hand", partial(resize_by_hand, -1), ONCE_GROWN),
    Fault("silence-resque", partial(silence, "Resque's Redis"), OF_SWEEPS),
    Fault("silence-cloud", partial(silence, "the cloud"), OF_STEPS),
    Fault("kill-all", partial(kill, "")),
    Fault("fail-redis-over", fail_over, sentinel=True),
)
