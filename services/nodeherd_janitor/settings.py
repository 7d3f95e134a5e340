"""Which Resque servers to sweep, and where their workers run."""

import os
from collections.abc import Mapping
from typing import Annotated

from msgspec.structs import replace

from nodeherd.model.errors import BadInput
from nodeherd.model.setting import Section, duration, setting
from nodeherd.runtime.settings import KubeSettings
from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_janitor.servers import Server, check_pod_namespace, check_selector, check_url


class ResqueSettings(Section, frozen=True):
    """Resque"""

    resque_url: Annotated[
        tuple[str, ...],
        setting(
            "Resque's Redis: redis://, rediss:// or redis+sentinel://HOST,HOST/MASTER. Its query "
            "may give this server its own namespace, pod-namespace, pod-selector or "
            "pod-container.",
            parse=check_url,
            metavar="URL",
        ),
    ] = ()
    resque_namespace: Annotated[str, setting("The prefix of Resque's keys.")] = "resque"
    pod_namespace: Annotated[
        str, setting("Where the workers' pods run. By default anywhere.", parse=check_pod_namespace)
    ] = ""
    pod_selector: Annotated[
        str, setting("A label selector for the workers' pods.", parse=check_selector)
    ] = ""
    pod_container: Annotated[
        str, setting("Which container of a pod runs the workers. By default any may.")
    ] = ""
    policy: SweepPolicy = SweepPolicy()

    @property
    def configured(self) -> bool:
        return bool(self.resque_url or os.environ.get("REDIS_HOST"))

    def servers(self, environment: Mapping[str, str]) -> list[Server]:
        """worker_cleaner's variables fill in what no setting of ours says."""
        defaults = {
            "namespace": self.resque_namespace,
            "pod-namespace": self.pod_namespace or environment.get("NAMESPACE", "").strip(),
            "pod-selector": self.pod_selector or environment.get("LABEL_SELECTOR", ""),
            "pod-container": self.pod_container,
        }
        try:
            urls = self.resque_url or (_url_of_worker_cleaner(environment),)
            servers = [Server.parse(url, defaults) for url in urls]
        except ValueError as error:
            raise BadInput(f"REDIS_HOST, REDIS_PORT, NAMESPACE, LABEL_SELECTOR: {error}") from error
        names = [server.name for server in servers]
        if twice := [name for name in names if names.count(name) > 1]:
            # Each entry would take the workers in the other's pods for dead.
            raise BadInput(f"--resque-url: {twice[0]} is given twice; select all its pods at once")
        return servers

    def sweep_policy(self, environment: Mapping[str, str]) -> SweepPolicy:
        listed = map(str.strip, environment.get("BLACKLISTED_QUEUES", "").split(","))
        protected = self.policy.protected_queue or tuple(filter(None, listed))
        return replace(self.policy, protected_queue=protected)


class JanitorSettings(ResqueSettings, frozen=True):
    """Resque"""

    sweep_interval: Annotated[
        float, duration("The pause between sweeps that no pod's death asked for.", positive=True)
    ] = 30.0


def kubeconfig_path(kube: KubeSettings, environment: Mapping[str, str]) -> str:
    """worker_cleaner's KUBE_CONFIG counts where KUBECONFIG is not set."""
    return kube.kubeconfig or environment.get("KUBECONFIG") or environment.get("KUBE_CONFIG", "")


def _url_of_worker_cleaner(environment: Mapping[str, str]) -> str:
    if not (host := environment.get("REDIS_HOST", "").strip()):
        raise BadInput("--resque-url: say where Resque's Redis is, as in redis://redis:6379/0")
    # Beside a Service named `redis`, Kubernetes sets REDIS_PORT to tcp://ADDRESS:PORT.
    port = environment.get("REDIS_PORT", "").rpartition(":")[2].strip() or "6379"
    return f"redis://[{host}]:{port}" if host.count(":") > 1 else f"redis://{host}:{port}"
