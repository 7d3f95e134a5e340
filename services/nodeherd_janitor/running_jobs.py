"""Which pods are in the middle of a job."""

from nodeherd_janitor import cluster
from nodeherd_janitor.decide.liveness import Pods
from nodeherd_janitor.decide.records import WorkerId
from nodeherd_janitor.resque.reader import Reader
from nodeherd_janitor.sweep import Janitor


class RunningJobs:
    """Asked every few seconds, so it lists pods only when it meets a new hostname."""

    def __init__(self, janitor: Janitor) -> None:
        self._janitor = janitor
        self._pods_of: dict[str, list[str]] = {}

    def started_at(self, workers: list[WorkerId]) -> dict[str, float]:
        """By pod key: when its oldest job began."""
        janitor = self._janitor
        host_of = {worker.text: worker.host for worker in workers}
        started = Reader(janitor.client, janitor.keys).jobs_started([*host_of])
        if any(host_of[worker_id] not in self._pods_of for worker_id in started):
            pods = Pods(cluster.list_pods(janitor.api, janitor.server.pods))
            self._pods_of = {
                host: [pod.key for pod in pods.unfinished(host)] for host in host_of.values()
            }
        oldest: dict[str, float] = {}
        for worker_id, run_at in started.items():
            began = run_at.earliest
            for pod in self._pods_of[host_of[worker_id]]:
                oldest[pod] = min(began, oldest.get(pod, began))
        return oldest
