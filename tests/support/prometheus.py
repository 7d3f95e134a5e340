"""A real Prometheus on loopback, and readers of what a service serves."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child
from nodeherd_lab.servers import find
from tests.support.waiting import wait_for

MONITORING = Path(__file__).parents[2] / "k8s" / "monitoring"


def fetch(address, path, method="GET", **options):
    """None while nothing listens."""
    try:
        return urllib3.request(method, f"http://{address}{path}", retries=False, **options)
    except urllib3.exceptions.HTTPError:
        return None


def status_at(address, path, method="GET", **options):
    reply = fetch(address, path, method, **options)
    return reply and reply.status


def samples_at(address):
    reply = fetch(address, "/metrics")
    families = text_string_to_metric_families(reply.data.decode() if reply else "")
    return [sample for family in families for sample in family.samples]


def total(samples, name, **labels):
    """None if there is no such series."""
    values = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    return sum(values) if values else None


@contextmanager
def prometheus(directory, jobs):
    """`jobs` holds addresses by job. Yields `ask(endpoint, **fields)` for its HTTP API."""
    config = {
        "global": {"scrape_interval": "3s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yaml")],
        "scrape_configs": [
            {"job_name": job, "static_configs": [{"targets": addresses}]}
            for job, addresses in jobs.items()
        ],
    }
    (directory / "prometheus.yaml").write_text(yaml.safe_dump(config))
    with ExitStack() as stack:
        address = f"{HOST}:{reserve_port(stack)}"
        command = [
            str(find("prometheus")),
            f"--config.file={directory / 'prometheus.yaml'}",
            f"--storage.tsdb.path={directory / 'data'}",
            f"--web.listen-address={address}",
        ]
        child = Child("prometheus", command, log=directory / "prometheus.log")
        stack.callback(child.kill)
        wait_for(lambda: child.check() or status_at(address, "/-/ready") == 200, "Prometheus")

        def ask(endpoint, **fields):
            answer = fetch(address, f"/api/v1/{endpoint}", fields=fields).json()
            assert answer["status"] == "success", (fields, answer)
            return answer["data"]

        yield ask
