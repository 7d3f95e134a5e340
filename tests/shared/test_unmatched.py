"""A setting that names nothing is said, and one that names something is not."""

import pytest

from nodeherd.clouds.settings import CloudSettings
from nodeherd.model.cycling import NodeGroup
from nodeherd.model.keys import ACCELERATOR_LABELS
from nodeherd.model.policy.unmatched import unmatched_settings
from nodeherd.model.selectors import Taint
from nodeherd.model.workloads import Namespace
from nodeherd.runtime.flags import changed_flags, load_settings, with_flags
from nodeherd_cli.commands.run import RunSettings
from tests.support.cycling import node_group_spec
from tests.support.records import group, node, pod, records_of
from tests.support.shrinking import policy_of

GROUPS = [group("spot-a", instance_type="m5.xlarge"), group("gpu", instance_types=("g6.xlarge",))]
CLUSTER = [
    GROUPS,
    node("n1", "gpu", labels={ACCELERATOR_LABELS[0]: "nvidia-l4"}, conditions={"Deadlock=True": 0}),
    node("n2", "spot-a", taints=(Taint("example.com/not-ready", "NoSchedule"),)),
    pod("train-1", scheduler="volcano"),
    Namespace("monitoring"),
]
ALONGSIDE = {"balance_similar_node_groups": True, "repair_after": "5m"}
MIG = "https://www.googleapis.com/compute/v1/projects/p/zones/z/instanceGroups/"


def said(*parts, **flags):
    return unmatched_settings(policy_of(**flags), records_of(*parts))


@pytest.mark.parametrize(
    ("flag", "form", "wrong", "right"),
    [
        ("disruption_budget", "nodes=0,group={}", "spot", "spot-a"),
        ("cycle_groups", "{}", "gpus", "gpu"),
        ("gpu_total", "{}:0:4", "l4", "nvidia-l4"),
        ("balancing_label", "{}", "pol", "pool"),
        ("balancing_ignore_label", "{}", "pol", "pool"),
        ("startup_taint", "{}", "example.com/notready", "example.com/not-ready"),
        ("status_taint", "{}", "example.com/notready", "example.com/not-ready"),
        ("repair_condition", "{}", "DeadLock", "Deadlock"),
        ("allowed_scheduler_names", "{}", "vulcano", "volcano"),
        ("namespaces", "{}", "monitor", "monitoring"),
        ("cnr_namespace", "{}", "monitor", "monitoring"),
    ],
)
def test_a_name_that_matches_nothing_is_said_with_the_nearest(flag, form, wrong, right):
    (line,) = said(CLUSTER, **ALONGSIDE, **{flag: form.format(wrong)})
    assert line.startswith(f"--{flag.replace('_', '-')} ")
    assert f"no effect on {wrong}," in line
    assert line.endswith(f"the nearest is {right}")
    assert said(CLUSTER, **ALONGSIDE, **{flag: form.format(right)}) == []


def test_what_comes_and_goes_may_be_absent():
    absent = {"startup_taint": "ebs.csi.aws.com/agent-not-ready", "repair_condition": "Frozen"}
    assert said(CLUSTER, **ALONGSIDE, **absent, allowed_scheduler_names="yunikorn") == []
    assert said(disruption_budget="nodes=0,group=spot", gpu_total="l4:0:4") == []


def test_a_setting_that_needs_another_says_which():
    assert "--cycle-groups or a NodeGroup" in said(CLUSTER, max_node_age="720h")[0]
    assert said(CLUSTER, max_node_age="720h", cycle_groups="all") == []
    assert said(CLUSTER, NodeGroup("g", "uid", node_group_spec("gpu", 1)), max_node_age="1h") == []
    assert "--cycling=false" in said(CLUSTER, max_node_age="720h", cycling=False)[0]
    assert "--balance-similar-node-groups" in said(CLUSTER, balancing_label="pool")[0]
    assert "accelerator label" in said(GROUPS, gpu_total="nvidia-l4:0:4")[0]


@pytest.mark.parametrize(
    ("cloud", "flag", "wrong", "right", "ending"),
    [
        ("aws", "price", "m5.xlarg=0.15", "m5.xlarge=0.15", "the nearest is m5.xlarge"),
        ("aws", "price", "g6.large=1", "g6.xlarge=1", "the nearest is g6.xlarge"),
        ("aws", "price", "spot=0.1", "spot-a=0.1", "the nearest is spot-a"),
        ("aws", "prepaid", "gpus=2", "gpu=2", "the nearest is gpu"),
        ("aws", "nodes", "0:3:gpus", "0:3:gpu", "no such group"),
        ("gce", "nodes", f"0:3:{MIG}gpus", f"0:3:{MIG}gpu", "no such group"),
        (
            "gce",
            "node_group_auto_discovery",
            "mig:namePrefix=sopt,max=3",
            "mig:namePrefix=spot,max=3",
            "finds no group",
        ),
    ],
)
def test_the_clouds_settings_are_held_against_a_poll(cloud, flag, wrong, right, ending):
    def check(text):
        settings = load_settings(CloudSettings, {"cloud_provider": [cloud], flag: [text]}, {})
        return list(settings.unmatched(GROUPS))

    assert [line.endswith(ending) for line in check(wrong)] == [True]
    assert check(right) == []


def test_settings_are_shown_as_they_are_typed_and_without_secrets():
    typed = [
        "--nodes=0:3:gpu",
        "--nodes=1:9:spot-a",
        "--node-group-auto-discovery=asg:tag=ours,cluster=prod",
        "--price=m5.xlarge=0.15",
        "--prepaid=gpu=2",
        "--scaling=false",
        "--gpu-total=nvidia-l4:0:4",
        "--scale-down-unneeded-time=5m",
        "--job-rule=queue:mail=purge",
    ]
    secrets = [
        "--gce-token=hunter2",
        "--redis-url=redis://:hunter2@redis",
        "--slack-bot-token=xoxb-1",
    ]
    assert with_flags(RunSettings(), [*typed, *secrets, "--cycling=true"]).to_show == typed
    assert list(changed_flags(RunSettings())) == []
