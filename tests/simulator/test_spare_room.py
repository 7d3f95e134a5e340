"""`nodeherd simulate` with a CapacityBuffer among its objects."""

import json

import pytest
import yaml
from click.testing import CliRunner

from nodeherd_cli.main import main
from nodeherd_lab.workloads import pod_template

GROUP = {
    "name": "g",
    "maxSize": 9,
    "pricePerHour": 1,
    "nodeSelector": {"pool": "g"},
    "template": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}},
}


def test_it_says_what_a_buffer_costs_and_how_much_waiting_it_saves(tmp_path):
    meta = {"name": "spare"}
    objects = [
        {
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": meta,
            "template": pod_template("x", "2"),
        },
        {
            "apiVersion": "autoscaling.x-k8s.io/v1beta1",
            "kind": "CapacityBuffer",
            "metadata": meta,
            "spec": {"podTemplateRef": meta, "replicas": 2},
        },
    ]
    rows = "".join(f"web-{n},web,service,2,1Gi,0,1800,\n" for n in range(2))
    files = {
        "--trace": "pod,owner,kind,cpu,memory,gpu,start,end\n" + rows,
        "--groups": yaml.dump({"groups": [GROUP]}),
        "-f": yaml.dump_all(objects),
    }
    words = ["simulate", "--for=1h"]
    for flag, text in files.items():
        (path := tmp_path / flag.strip("-")).write_text(text)
        words += [flag, str(path)]

    kept = json.loads(CliRunner().invoke(main, [*words, "-o", "json"]).stdout)
    (without,) = kept["compare"]
    # One node throughout, and a second from the burst on; against one from the burst on.
    assert (kept["bill"], without["bill"]) == pytest.approx((1.5, 0.5), abs=0.01)
    assert kept["pendingPodHours"] == 0
    assert without["pendingPodHours"] == pytest.approx(2 * 120 / 3600, abs=0.002)
    said = " ".join(CliRunner().invoke(main, words).stdout.split())
    assert "The spare room costs $1.00, and saves 0.07 pod-hours of waiting." in said
