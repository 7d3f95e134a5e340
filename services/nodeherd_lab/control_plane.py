"""A real Kubernetes control plane on loopback."""

import json
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path

import msgspec

from nodeherd.kube.api import KubeApi
from nodeherd.model.errors import Refused, Unavailable
from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd_lab import servers
from nodeherd_lab.crds import install_crds
from nodeherd_lab.directory import make_scratch
from nodeherd_lab.server import Resources, Server

_CONTROLLERS = (
    "clusterrole-aggregation",
    "daemonset",
    "deployment",
    "disruption",
    "garbage-collector",
    "job",
    "namespace",
    "node-lifecycle",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "pod-garbage-collector",
    "replicaset",
    "resourceclaim",
    "serviceaccount",
    "statefulset",
    "taint-eviction",
)
# With these, a pod can reach a Service, and can tell that the API server is the real one.
_NETWORK_CONTROLLERS = (
    "endpoints-controller",
    "endpointslice-controller",
    "root-ca-certificate-publisher-controller",
)
# Each adds a taint or a finalizer that only the controller manager takes off.
_ADMISSION_NEEDING_CONTROLLERS = ("StorageObjectInUseProtection", "TaintNodesByCondition")
_DEFAULT_ACCOUNT = "/api/v1/namespaces/default/serviceaccounts/default"
_TOKEN_LIFETIME = 24 * 3600


@dataclass(frozen=True)
class PodNetwork:
    """For pods on a real kubelet. The servers still bind only to loopback."""

    # The caller forwards the API server's port from this address.
    gateway: str
    service_range: str


class ControlPlane(Resources):
    """etcd, the API server, the scheduler and, with `controllers`, the controller manager."""

    api: KubeApi

    def __init__(
        self,
        directory: Path,
        *,
        controllers: bool = True,
        pod_network: PodNetwork | None = None,
        priority_and_fairness: bool = False,
    ) -> None:
        super().__init__()
        self._directory = directory.absolute()
        self._controllers = controllers
        self._pod_network = pod_network
        self._priority_and_fairness = priority_and_fairness
        self._servers: list[Server] = []

    def _open(self) -> None:
        servers.find_all("etcd", "kube-apiserver", "kube-scheduler")
        self._state = make_scratch(self._directory, self)
        self._certificate = self._state / "apiserver.crt"
        # The API server makes this key for its certificate, and then also signs tokens with it.
        self._key = self._state / "apiserver.key"
        self.kubeconfig = self._state / "kubeconfig"
        self.port = reserve_port(self)
        token = secrets.token_hex(16)
        (self._state / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self._write_kubeconfig(self.kubeconfig, token, "default")

        self.api_server = self._launch_api_server(self._launch_etcd())
        for server in self._servers:
            server.wait_until_ready()
        self.scheduler = self._launch_client("kube-scheduler", [], "/readyz")
        if self._controllers:
            names = ",".join(f"{name}-controller" for name in _CONTROLLERS)
            arguments = [
                f"--controllers={names}",
                "--pvclaimbinder-sync-period=2s",
                "--node-monitor-period=1s",
            ]
            if self._pod_network:
                arguments.append(f"--controllers={','.join(_NETWORK_CONTROLLERS)}")
                arguments.append(f"--root-ca-file={self._certificate}")
            self._launch_client("kube-controller-manager", arguments, _DEFAULT_ACCOUNT)
        install_crds(self.api)
        for server in self._servers:
            server.wait_until_ready()

    def restart_api_server(self) -> None:
        """For an outage of a chosen length, use `api_server.kill()` and `api_server.start()`."""
        self.api_server.start()

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """Credentials of a ServiceAccount that exists, with only what RBAC grants it."""
        reply = self.api.request(
            "POST",
            f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token",
            {"spec": {"expirationSeconds": _TOKEN_LIFETIME}},
        )
        path = self._state / f"kubeconfig-{namespace}-{service_account}"
        self._write_kubeconfig(path, msgspec.json.decode(reply)["status"]["token"], namespace)
        return path

    def check(self) -> None:
        for server in self._servers:
            server.check()

    def _launch(self, server: Server) -> Server:
        self._servers.append(server)
        self.callback(server.kill)
        server.launch()
        return server

    def _launch_etcd(self) -> str:
        port = reserve_port(self)
        clients, peers = f"http://{HOST}:{port}", f"http://{HOST}:{reserve_port(self)}"
        arguments = [
            f"--data-dir={self._state / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        ]
        self._launch(Server("etcd", arguments, self._directory, lambda: _listens(port)))
        return clients

    def _launch_api_server(self, etcd: str) -> Server:
        network = self._pod_network or PodNetwork(HOST, "127.254.0.0/16")
        # This plugin gives pods their tokens, but makes them wait for their ServiceAccount.
        disabled = [] if self._pod_network else ["ServiceAccount"]
        if not self._controllers:
            disabled += _ADMISSION_NEEDING_CONTROLLERS
        arguments = [
            f"--etcd-servers={etcd}",
            f"--bind-address={HOST}",
            f"--advertise-address={network.gateway}",
            f"--secure-port={self.port}",
            f"--cert-dir={self._state}",
            f"--token-auth-file={self._state / 'tokens.csv'}",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            f"--service-account-issuer=https://{HOST}:{self.port}",
            f"--disable-admission-plugins={','.join(disabled)}",
            "--authorization-mode=RBAC",
            f"--endpoint-reconciler-type={'lease' if self._pod_network else 'none'}",
            f"--service-cluster-ip-range={network.service_range}",
            "--kubelet-preferred-address-types=InternalIP",
            "--allow-privileged",
            f"--enable-priority-and-fairness={str(self._priority_and_fairness).lower()}",
            "--profiling=false",
        ]
        return self._launch(Server("kube-apiserver", arguments, self._directory, self._is_serving))

    def _launch_client(self, program: str, arguments: list[str], sign_of_life: str) -> Server:
        arguments = [
            *arguments,
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]
        return self._launch(
            Server(program, arguments, self._directory, lambda: self._has(sign_of_life))
        )

    def _is_serving(self) -> bool:
        # The key is written after the certificate, which the client needs.
        if not self._key.exists():
            return False
        if not hasattr(self, "api"):
            self.api = KubeApi(str(self.kubeconfig))
        return self._has("/readyz") and self._has("/api/v1/namespaces/default")

    def _has(self, path: str) -> bool:
        try:
            self.api.request("GET", path)
        except (Refused, Unavailable):
            return False
        return True

    def _write_kubeconfig(self, path: Path, token: str, namespace: str) -> None:
        cluster = {
            "server": f"https://{HOST}:{self.port}",
            "certificate-authority": str(self._certificate),
        }
        context = {"cluster": "lab", "user": "lab", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": context}],
            "current-context": "lab",
        }
        path.write_text(json.dumps(config, indent=2))


def _listens(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((HOST, port)) == 0
