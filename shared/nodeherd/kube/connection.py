"""The way to the API server, for every kind of call: its proxy, its TLS and our credentials."""

import socket
import ssl
import threading
from typing import Any
from urllib.parse import unquote

import urllib3
from kubernetes.client.rest import RESTClientObject
from urllib3.util import create_urllib3_context, make_headers, parse_url

from nodeherd.kube.credentials import Credentials
from nodeherd.model.errors import BadInput, CredentialsUnavailable

# A watcher holds about thirty watches, and one more for each namespace that cycling observes.
_MOST_IDLE_CONNECTIONS = 64


class Connection:
    """Safe to share between threads. Logs in at the first call, and again after `reset`."""

    def __init__(self, kubeconfig: str, context: str) -> None:
        self._credentials = Credentials(kubeconfig, context)
        self.host = str(self._credentials.cluster.host)
        self._lock = threading.Lock()
        self._configuration: Any = None
        try:
            self._pool = _pool_for(self._credentials.cluster)
        except ValueError as error:
            # The library's words may quote the proxy's password.
            expected = "an http://, https:// or socks5:// URL"
            raise BadInput(
                f"the kubeconfig's proxy-url or HTTPS_PROXY is not {expected}"
            ) from error

    def prepare(self) -> tuple[urllib3.PoolManager, dict[str, str]]:
        """The pool and the headers for one call. Raises CredentialsUnavailable."""
        with self._lock:
            if self._configuration is None:
                configuration = self._credentials.fresh()
                self._pool = _pool_for(configuration, _tls_context(configuration))
                self._configuration = configuration
            # Asking at each call lets the library renew a token that has expired.
            logins = self._configuration.auth_settings().values()
            headers = {login["key"]: login["value"] for login in logins if login["value"]}
            return self._pool, headers | {"User-Agent": "nodeherd"}

    def reset(self, failed: urllib3.PoolManager) -> None:
        """After a rejected token or certificate. Of many calls that failed alike, one counts."""
        with self._lock:
            if failed is self._pool:
                self._configuration = None

    def open_socket(self, timeout: float) -> tuple[socket.socket, dict[str, str]]:
        """For what is not plain HTTP: a verified socket, and the headers to send on it."""
        pool, headers = self.prepare()
        connection: Any = pool.connection_from_url(self.host)._new_conn()
        connection.timeout = timeout
        if pool.proxy and isinstance(pool, urllib3.ProxyManager):
            server = parse_url(self.host)
            port = server.port or (443 if server.scheme == "https" else 80)
            connection.set_tunnel(server.host, port, pool.proxy_headers, pool.proxy.scheme)
        connection.connect()
        return connection.sock, headers


def _pool_for(configuration: Any, tls: ssl.SSLContext | None = None) -> urllib3.PoolManager:
    configuration.retries = False
    configuration.connection_pool_maxsize = _MOST_IDLE_CONNECTIONS
    configuration.proxy_ssl_context = tls
    if configuration.proxy:
        # Go lets a SOCKS proxy resolve the server's name, which may be known only behind it.
        configuration.proxy = configuration.proxy.replace("socks5://", "socks5h://", 1)
        proxy = parse_url(configuration.proxy)
        if proxy.auth and proxy.scheme in ("http", "https"):
            configuration.proxy_headers = make_headers(proxy_basic_auth=unquote(proxy.auth))
    pool: urllib3.PoolManager = RESTClientObject(configuration).pool_manager
    pool.connection_pool_kw.update(ssl_context=tls, ca_certs=None, cert_file=None, key_file=None)
    return pool


def _tls_context(configuration: Any) -> ssl.SSLContext:
    """Verifies the chain and the host name as Go does, and so as kubectl does."""
    checks = ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE
    context = create_urllib3_context(cert_reqs=checks)
    # From Python 3.13 on, strict mode rejects the CAs of older EKS clusters, which have no key
    # identifiers.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if configuration.ssl_ca_cert:
            context.load_verify_locations(configuration.ssl_ca_cert)
        else:
            context.load_default_certs()
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
    except OSError as error:
        raise CredentialsUnavailable("The cluster's CA or our client certificate", error) from error
    return context
