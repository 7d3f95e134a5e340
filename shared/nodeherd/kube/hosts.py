"""Reads a `Host` from a pod."""

from datetime import datetime

import msgspec

from nodeherd.model.hosts import Container, Host

_LONGEST_HOSTNAME = 63


class _Part(msgspec.Struct, frozen=True, rename="camel"):
    pass


class _Metadata(_Part, frozen=True):
    name: str
    namespace: str = "default"
    uid: str = ""
    labels: dict[str, str] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class _Named(_Part, frozen=True):
    name: str


class _Spec(_Part, frozen=True):
    containers: tuple[_Named, ...] | None = None
    node_name: str = ""
    host_network: bool = False
    hostname: str = ""
    hostname_override: str = ""
    subdomain: str = ""
    full_hostname: bool = msgspec.field(name="setHostnameAsFQDN", default=False)


class _Run(_Part, frozen=True):
    started_at: datetime | None = None
    finished_at: datetime | None = None
    reason: str = ""


class _State(_Part, frozen=True):
    running: _Run | None = None
    terminated: _Run | None = None


class _ContainerStatus(_Part, frozen=True):
    name: str
    state: _State = _State()
    last_state: _State = _State()


class _Status(_Part, frozen=True):
    phase: str = "Pending"
    container_statuses: tuple[_ContainerStatus, ...] | None = None


class _Pod(_Part, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


_decoder = msgspec.json.Decoder(_Pod)


def read_host(raw: bytes | msgspec.Raw) -> Host:
    """Raises msgspec.DecodeError."""
    pod = _decoder.decode(raw)
    statuses = {status.name: status for status in pod.status.container_statuses or ()}
    return Host(
        key=f"{pod.metadata.namespace}/{pod.metadata.name}",
        uid=pod.metadata.uid,
        hostnames=_hostnames(pod.metadata, pod.spec),
        host_network=pod.spec.host_network,
        labels=pod.metadata.labels or {},
        node=pod.spec.node_name,
        phase=pod.status.phase,
        terminating=pod.metadata.deletion_timestamp is not None,
        created_at=_instant(pod.metadata.creation_timestamp) or 0.0,
        containers=tuple(
            _container(statuses.get(each.name) or _ContainerStatus(each.name))
            for each in pod.spec.containers or ()
        ),
    )


def _hostnames(metadata: _Metadata, spec: _Spec) -> tuple[str, ...]:
    short = (spec.hostname or metadata.name)[:_LONGEST_HOSTNAME].rstrip("-.")
    # An application may name its workers after the pod, whatever the hostname is.
    names = {metadata.name, spec.hostname_override or short}
    if spec.full_hostname and spec.subdomain:
        names.add(f"{short}.{spec.subdomain}.{metadata.namespace}.svc")
    if spec.host_network and spec.node_name:
        names |= {spec.node_name, spec.node_name.partition(".")[0]}
    return tuple(sorted(names))


def _container(status: _ContainerStatus) -> Container:
    running = status.state.running
    ended = status.state.terminated or status.last_state.terminated
    # With this reason the kubelet says that it lost track, not that it saw an end.
    seen_to_end = ended and ended.reason != "ContainerStatusUnknown"
    return Container(
        status.name,
        running_since=(_instant(running.started_at) or 0.0) if running else None,
        ended_at=_instant(ended.finished_at) if ended and seen_to_end else None,
    )


def _instant(time: datetime | None) -> float | None:
    return time.timestamp() if time else None
