"""A loopback port that leads to a pod's port through the API server, as with kubectl."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from nodeherd.kube.api import KubeApi
from nodeherd.model.errors import Unavailable
from nodeherd.runtime.ports import HOST

_CHUNK = 2**16


@contextmanager
def forwarded_port(api: KubeApi, namespace: str, pod: str, port: int) -> Iterator[int]:
    """Yields the local port. Raises Unavailable at once if the pod cannot be reached."""
    # Opened ahead, so that a refusal reaches the caller with its cause.
    ready = [_open_tunnel(api, namespace, pod, port)]

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            # The caller sees its connection close, and says so.
            with suppress(OSError, Unavailable):
                tunnel = ready.pop() if ready else _open_tunnel(api, namespace, pod, port)
                with closing(tunnel):
                    _relay(self.request, tunnel.socket(port))

    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            for unused in ready:
                unused.close()


def _open_tunnel(api: KubeApi, namespace: str, pod: str, port: int) -> Any:
    from kubernetes import client, stream

    connect = client.CoreV1Api(api.generated_client()).connect_get_namespaced_pod_portforward
    try:
        return stream.portforward(connect, pod, namespace, ports=str(port))
    except client.ApiException as error:
        # What follows the marker is the reply's headers and body.
        cause = str(error.reason).partition(" -+-+- ")[0]
        raise Unavailable(f"A port-forward to pod {namespace}/{pod}", cause) from error


def _relay(near: socket.socket, far: socket.socket) -> None:
    while True:
        for source in select.select([near, far], [], [])[0]:
            if not (data := source.recv(_CHUNK)):
                return
            (far if source is near else near).sendall(data)
