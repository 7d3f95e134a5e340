"""A lab with every service on it, behind relays, on which one fault follows another."""

import json
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import urllib3

from nodeherd.model.keys import AUTOSCALER
from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import stop_all
from nodeherd_lab.lab import Lab
from nodeherd_lab.redis_server import RedisServer
from nodeherd_lab.server import Resources
from nodeherd_lab.workloads import create_workload, pod_template
from tests.faults.cluster_watch import ClusterWatch
from tests.support.commands import Commands
from tests.support.lab_clients import create_budget
from tests.support.records import group
from tests.support.redis_servers import SentinelPair
from tests.support.relay import relay_to
from tests.support.services import ONE_OF_EACH, Services
from tests.support.waiting import wait_until_none

GROUP = "general"
SERVICES = (*ONE_OF_EACH, "janitor")
# A node has 4 CPUs: room for one `big` pod and one `small`, or for all the `small` ones.
APPS = {"big": "2500m", "small": "1"}
# Only the `batch` pods run in these two groups, and all of them fit on one node.
DEAR, THRIFTY = "dear", "thrifty"
MOST_UNAVAILABLE = 1
MOST_RETIRING = 1
# The first `huge` pod may not be evicted, and the second presses on this limit through every fault.
MOST_GIB = 1500
READ_LAG = 1.0
PATIENCE = 180
_BATCH = {"tier": "batch"}
FLAGS = {
    "disruption_budget": f"nodes={MOST_RETIRING}",
    "max_drain_parallelism": 2,
    "memory_total": f"0:{MOST_GIB}",
    "cloud_read_lag": f"{READ_LAG}s",
    "unremovable_node_recheck_timeout": "3s",
    "initial_node_group_backoff_duration": "3s",
    "max_node_group_backoff_duration": "3s",
    # Longer than Kubernetes takes to collect the pods of a Node that was deleted.
    "max_node_provision_time": "90s",
    "pod_selector": "app=worker",
    "sweep_interval": "2s",
    "heartbeat_expiry": "20s",
}


class Rig(Resources):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._ports = {}
        self._arrangement = None
        self._release = {}
        self._pair = None
        # Of our own Redis, from the middle of an earlier activity.
        self.old_dump = None
        self.ended_by_hand = []

    def _open(self):
        groups = [group(GROUP, min_size=1), group("huge", memory="1000Gi", target_size=1)]
        groups += [group(DEAR, price=0.8, labels=_BATCH), group(THRIFTY, labels=_BATCH)]
        self.lab = lab = self.enter_context(Lab(self._subfolder("lab"), groups, boot_time=2))
        self.api, self.aws = lab.api, lab.aws
        self.calm_the_cloud()
        self._create_workloads()
        self.watch = self.enter_context(ClusterWatch(lab.api))
        self.resque_server = self.enter_context(RedisServer(self._subfolder("resque")))
        self._open_relays()
        self.services = Services(lab, FLAGS)
        self.callback(self.services.close)

    def arrange(self, sentinel=False, release=None, **flags):
        """Starts the services, unless they run in this arrangement already.

        `release` has the variables that select another release than this clone's.
        """
        if (self._arrangement, self._release) != ((sentinel, flags), release or {}):
            self.stop_services()
            self._arrangement, self._release = (sentinel, flags), release or {}
            if sentinel and not self._pair:
                self._pair = SentinelPair(self, self._subfolder("sentinel"))
            self.redis.wipe()
            for service in SERVICES:
                self.start(service)
        if sentinel:
            self._pair.wait_until_ready()
        self.wait_until_ready()

    def switch_to(self, release):
        """Starts another release's services on the Redis that the last ones left."""
        self._release = release
        for service in SERVICES:
            self.start(service)
        self.wait_until_ready()

    def stop_services(self):
        stop_all(self.serving())
        self.retire(*self.serving())
        self._arrangement = None

    @property
    def pair(self):
        return self._pair if self._arrangement[0] else None

    @property
    def redis(self):
        return self.pair.master if self.pair else self.lab.redis

    @property
    def resque(self):
        """Under Sentinel, Resque has another database of the same server."""
        return self.pair.master if self.pair else self.resque_server

    @property
    def resque_url(self):
        return f"redis://{HOST}:{self.resque.port}/1"

    def start(self, service):
        port = reserve_port(self)
        urls = [f"redis://{HOST}:{self.relays[to].port}" for to in ("Redis", "Resque's Redis")]
        own, resque = [self.pair.url] * 2 if self.pair else urls
        env = {
            "KUBECONFIG": str(self._kubeconfig),
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.relays['the cloud'].port}",
            "NODEHERD_REDIS_URL": f"{own}/0",
            "NODEHERD_RESQUE_URL": f"{resque}/1",
            "NODEHERD_ADDRESS": f"{HOST}:{port}",
        }
        child = self.services.start(service, env | self._release, **self._arrangement[1])
        self._ports[child] = port
        return child

    def serving(self, service=""):
        return [child for child in self._ports if child.name.startswith(service)]

    def retire(self, *children):
        """SIGKILL. Any other end of a service fails the test."""
        for child in children:
            child.kill()
            del self._ports[child]

    def unready(self):
        for child, port in self._ports.items():
            child.check()
            answer = "no answer"
            with suppress(urllib3.exceptions.HTTPError):
                url = f"http://{HOST}:{port}/ready"
                answer = urllib3.request("GET", url, retries=False, timeout=10).data.decode()
            if answer != "ok\n":
                yield f"{child.name} is not ready: {answer}"

    def wait_until_ready(self):
        wait_until_none(self.unready, PATIENCE)

    def believed_size(self):
        groups = Commands(self.lab.env).json("status", status=None)["groups"]
        return next(one["targetSize"] for one in groups if one["group"] == GROUP)

    def calm_the_cloud(self):
        self.aws.faults.clear()
        self.aws.faults.read_lag = READ_LAG

    def _subfolder(self, name):
        (folder := self._folder / name).mkdir()
        return folder

    def _create_workloads(self):
        for app, cpu in (APPS | {"batch": "1"}).items():
            slow = {"lab.nodeherd/stop-after": "1s"}
            selector = {"pool": GROUP} if app in APPS else _BATCH
            template = pod_template(app, cpu, annotations=slow, nodeSelector=selector)
            create_workload(self.api, "deployments", app, 0, template)
            create_budget(self.api, app, maxUnavailable=MOST_UNAVAILABLE)
        pinned = {AUTOSCALER + "safe-to-evict": "false"}
        template = pod_template("huge", memory="600Gi", annotations=pinned)
        create_workload(self.api, "deployments", "huge", 2, template)

    def _open_relays(self):
        """The services reach the API server in the clear, so that its relay can tell a watch."""
        config = json.loads(self.lab.kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        tls = ssl.create_default_context(cafile=cluster.pop("certificate-authority"))
        targets = {
            "the API server": (urlsplit(cluster["server"]).port, tls),
            "the cloud": (urlsplit(self.lab.env["AWS_ENDPOINT_URL"]).port,),
            "Redis": (self.lab.redis.port,),
            "Resque's Redis": (self.resque_server.port,),
        }
        self.relays = {name: self.enter_context(relay_to(*to)) for name, to in targets.items()}
        cluster["server"] = f"http://{HOST}:{self.relays['the API server'].port}"
        self._kubeconfig = self._folder / "kubeconfig"
        self._kubeconfig.write_text(json.dumps(config))
