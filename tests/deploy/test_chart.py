"""What the chart renders, with no cluster."""

import json
from functools import cache
from itertools import product

import pytest
import yaml

from nodeherd.kube.permissions import NEEDS
from nodeherd.model.keys import HOLD_TAINT
from nodeherd.runtime.flags import flags_of
from nodeherd_cli.commands.run import RunSettings, command
from nodeherd_lab.crds import CRD_FOLDER, EXTRA_CRD_FOLDER
from scripts.write_docs import DOCS
from tests.support.chart import (
    CHART,
    COMPONENT,
    EXAMPLES,
    FLOWER,
    JANITOR,
    ToolFailed,
    command_and_env,
    helm,
    of_kind,
    pod_templates,
    render,
    secret_values,
)

SLACK = {"enabled": True, "botToken": "xoxb-1", "appToken": "xapp-1", "allowedUsers": ["U1", "U2"]}
KINDS = ["CycleNodeRequest", "CycleNodeStatus", "NodeGroup"]
rendered = cache(render)


def settings_of(objects, service, monkeypatch):
    """What `nodeherd run` makes of a Deployment's command and variables. Nothing is started."""
    container = pod_templates(objects)[service]["spec"]["containers"][0]
    words, env = command_and_env(container, secret_values(objects))
    assert words[:3] == ["nodeherd", "run", service]
    known = {flag.variable for flag in flags_of(RunSettings)}
    assert {name for name in env if name.startswith("NODEHERD_")} <= known
    with monkeypatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value)
        patch.setattr(command, "callback", lambda name, settings: settings)
        return command.main(words[2:], standalone_mode=False)


def granted(objects):
    return {
        (role["metadata"]["labels"][COMPONENT], role["kind"] == "Role", *grant)
        for role in objects
        if role["kind"] in ("Role", "ClusterRole")
        for rule in role["rules"]
        for grant in product(
            rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
        )
    }


@pytest.mark.parametrize("folder", ["crds", "files/crds", "charts/crds/crds"])
def test_the_chart_ships_the_definitions_that_the_lab_installs(folder):
    ours, labs = (
        {p.name: p.read_text() for p in at.iterdir()} for at in (CHART / folder, CRD_FOLDER)
    )
    assert ours == labs, f"run: cp shared/nodeherd/kube/crds/*.yaml k8s/{folder}/"


@pytest.mark.parametrize(
    ("example", "flags", "kinds"),
    [
        ("aws", "", []),
        ("aws", "--include-crds", KINDS),
        ("aws", "--include-crds --set crds.createMissing=true", KINDS),
        ("aws", "--include-crds --set crds.install=false", []),
        ("janitor-only", "--include-crds", KINDS),
        ("dry-run", "--include-crds", KINDS),
        ("dry-run", "--api-versions atlassian.com/v1/NodeGroup", KINDS[:2]),
        ("dry-run", "--set crds.createMissing=false", []),
    ],
)
def test_a_rendering_has_the_definitions_only_if_asked(example, flags, kinds):
    objects = list(filter(None, yaml.safe_load_all(helm(f"template {flags}", example))))
    assert sum(each["kind"] == "CustomResourceDefinition" for each in objects) == len(kinds)
    found = of_kind(objects, "CustomResourceDefinition").values()
    assert sorted(each["spec"]["names"]["kind"] for each in found) == kinds
    # As they are written, and so never as hooks, which Argo CD deletes and makes again.
    written = [yaml.safe_load(path.read_text()) for path in CRD_FOLDER.iterdir()]
    assert all(each in written for each in found)


@pytest.mark.parametrize(
    ("example", "values", "services", "features"),
    [
        ("aws", {}, "watcher actuator", "always scaling cycling"),
        ("aws", {"janitor": JANITOR}, "watcher actuator janitor", "always scaling cycling"),
        (
            "gce",
            {"cycling": {"enabled": False}, "extraArgs": {"set-pod-deletion-cost": None}},
            "watcher actuator",
            "always scaling",
        ),
        ("gce", {"scaling": {"enabled": False}}, "watcher actuator", "always cycling"),
        ("dry-run", {}, "watcher actuator", "always scaling cycling"),
        ("janitor-only", {}, "watcher janitor", "always"),
    ],
)
def test_the_roles_grant_what_doctor_asks_for_and_no_more(example, values, services, features):
    dry = example == "dry-run"
    needed = {
        (service, need.own_namespace, verb, need.group, need.resource, need.name)
        for service in services.split()
        for need in NEEDS[service]
        if need.feature in features.split() and (need.in_dry_run or not dry) and not need.only_with
        for verb in need.verbs.split()
    }
    assert granted(render(example, **values)) == needed


@pytest.mark.parametrize("example", ["aws", "gce", "dry-run"])
def test_the_examples_have_the_recommended_settings(example):
    values = yaml.safe_load((DOCS.parent / "k8s" / "examples" / f"{example}.yaml").read_text())
    recommended = yaml.safe_load((DOCS / "recommended.yaml").read_text())
    assert recommended.items() <= values["extraArgs"].items()


@pytest.mark.parametrize(
    ("flag", "on", "off"),
    [
        ("surge-lone-replicas", True, False),
        ("repair-after", "10m", "0s"),
        ("capacity-buffer-pod-injection-enabled", "true", "false"),
    ],
)
def test_a_setting_brings_its_own_rights_and_no_others(flag, on, off):
    needed = {
        (service, False, verb, need.group, need.resource, "")
        for service, needs in NEEDS.items()
        for need in needs
        if flag in need.only_with
        for verb in need.verbs.split()
    }
    with_it, without = (granted(render("aws", extraArgs={flag: value})) for value in (on, off))
    assert with_it - without == needed != set()


def test_the_chart_leaves_the_definition_of_buffers_to_a_file():
    (ours,) = EXTRA_CRD_FOLDER.iterdir()
    assert (CHART / "extras" / ours.name).read_text() == ours.read_text()
    values = {"extraArgs": {"capacity-buffer-controller-enabled": True}}
    assert "kind: CapacityBuffer" not in helm("template --include-crds", "aws", values)


def test_deletion_costs_bring_the_right_to_patch_pods():
    objects = render("aws", cycling={"removePodLabels": False})
    assert ("actuator", False, "patch", "", "pods", "") in granted(objects)


def test_rights_follow_the_settings_that_need_them():
    flags = {"unhealthy-pod-termination-after": "5m", "status-config-map-name": "state"}
    flags["set-pod-deletion-cost"] = None
    janitor = JANITOR | {"podNamespace": "shop"}
    objects = render("aws", extraArgs=flags, cycling={"removePodLabels": False}, janitor=janitor)
    usual, now = granted(render("aws", janitor=JANITOR)), granted(objects)
    assert {grant for grant in now - usual if grant[-1] != "state"} == {
        ("actuator", False, "delete", "", "pods", ""),
        ("janitor", True, "list", "", "pods", ""),
    }
    assert ("actuator", True, "patch", "", "configmaps", "state") in now
    assert {grant for grant in usual - now if grant[-2] == "pods"} == {
        ("actuator", False, "patch", "", "pods", ""),
        ("janitor", False, "list", "", "pods", ""),
    }
    binding = of_kind(objects, "RoleBinding")["nodeherd-janitor-workers"]
    assert binding["metadata"]["namespace"] == "shop"


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_service_takes_its_rendered_settings(example, monkeypatch):
    objects = rendered(example)
    for service in pod_templates(objects).keys() - {"redis"}:
        settings = settings_of(objects, service, monkeypatch)
        assert settings.service.namespace == "nodeherd"
        assert settings.dry_run is (example == "dry-run")
        assert settings.manages_nodes is (example != "janitor-only")
        assert secret_values(objects)["nodeherd-redis", "password"] in settings.service.redis_url


def test_the_aws_example_runs_only_what_scaling_and_cycling_need():
    assert pod_templates(rendered("aws")).keys() == {"watcher", "planner", "actuator", "redis"}


def test_the_gce_example_does_not_yield_to_gkes_lease(monkeypatch):
    settings = settings_of(rendered("gce"), "watcher", monkeypatch)
    assert settings.leases.ignore_lease == ("kube-system/cluster-autoscaler",)


@pytest.mark.parametrize(
    ("example", "values", "account"),
    [
        ("aws", {}, "nodeherd-watcher"),
        ("aws", {"watcher": {"serviceAccount": {"name": "ours"}}}, "ours"),
        ("single-pod", {}, "nodeherd-all"),
        # As after `helm upgrade --reuse-values` from a release that had no such value.
        ("aws", {"flowSchema": None}, None),
        # Whoever installs it may have no rights outside the namespace.
        ("aws", {"rbac": {"create": False}}, None),
        ("dry-run", {}, None),
    ],
)
def test_the_flow_schema_is_for_the_watchers_account_and_only_if_asked_for(
    example, values, account
):
    schemas = of_kind(render(example, **values), "FlowSchema").values()
    subjects = [one["spec"]["rules"][0]["subjects"][0]["serviceAccount"] for one in schemas]
    assert [subject["name"] for subject in subjects] == ([account] if account else [])


def test_probes_reach_a_pod_that_has_only_ipv6(monkeypatch):
    settings = settings_of(render("gce", ipv6=True), "flower", monkeypatch)
    assert (settings.service.address, settings.flower.flower_address) == ("[::]:8085", "[::]:5555")


def test_cluster_autoscalers_values_carry_over(monkeypatch):
    flags = {
        "v": 4,
        "logtostderr": True,
        "prefer-spot": None,
        "max-nodes-total": 1_000_000,
        "scale-down-enabled": False,
        "scale-down-utilization-threshold": 0.65,
        "balancing-ignore-label_1": "a",
        "balancing-ignore-label_2": "b",
        "startup-taint": ["c", "d"],
    }
    objects = render("gce", extraArgs=flags, expanderPriorities={10: [".*"], 50: [r"big-\d+"]})
    policy = settings_of(objects, "planner", monkeypatch).policy
    assert (policy.up.prefer_spot, policy.up.max_nodes_total) == (True, 1_000_000)
    assert not policy.down.scale_down_enabled
    assert policy.down.scale_down_utilization_threshold == 0.65
    assert policy.up.balancing_ignore_label + policy.health.startup_taint == tuple("abcd")
    config = of_kind(objects, "ConfigMap")["cluster-autoscaler-priority-expander"]
    assert yaml.safe_load(config["data"]["priorities"]) == {10: [".*"], 50: [r"big-\d+"]}


def test_each_pod_holds_only_its_own_credentials(monkeypatch):
    objects = render("aws", chatops=SLACK, janitor=JANITOR, flower=FLOWER)
    held = {}
    for service, pod in pod_templates(objects).items():
        sources = (each.get("valueFrom") for each in pod["spec"]["containers"][0]["env"])
        held[service] = {source["secretKeyRef"]["name"] for source in sources if source}
        held[service].remove("nodeherd-redis")
        if pod["spec"]["automountServiceAccountToken"]:
            held[service].add("token")
        account = of_kind(objects, "ServiceAccount")[pod["spec"]["serviceAccountName"]]
        if "annotations" in account["metadata"]:
            held[service].add("cloud")
    assert held == {
        "watcher": {"token", "cloud"},
        "actuator": {"token", "cloud"},
        "janitor": {"token", "nodeherd-janitor"},
        "chatops": {"nodeherd-chatops"},
        "flower": {"nodeherd-flower"},
        "planner": set(),
        "redis": set(),
    }
    assert settings_of(objects, "chatops", monkeypatch).slack.slack_allowed_user == ("U1", "U2")
    assert "xoxb-1" not in json.dumps(list(pod_templates(objects).values()))


def test_existing_secrets_and_accounts_are_used_and_not_made():
    theirs = {"existingSecret": "theirs"}
    objects = render(
        "aws",
        redis={"bundled": False, "tlsSecret": "ca", **theirs},
        chatops={"enabled": True, **theirs},
        janitor=JANITOR | theirs,
        flower=FLOWER | theirs,
        actuator={"serviceAccount": {"create": False, "name": "cluster-autoscaler"}},
    )
    pods = pod_templates(objects)
    assert "redis" not in pods
    assert not of_kind(objects, "Secret")
    assert not {"cluster-autoscaler", "nodeherd-actuator"} & set(of_kind(objects, "ServiceAccount"))
    (subject,) = of_kind(objects, "ClusterRoleBinding")["nodeherd-actuator"]["subjects"]
    assert subject["name"] == pods["actuator"]["spec"]["serviceAccountName"] == "cluster-autoscaler"
    planner = pods["planner"]["spec"]
    _, env = command_and_env(planner["containers"][0], {("theirs", "url"): "rediss://outside"})
    assert env["NODEHERD_REDIS_URL"] == "rediss://outside"
    assert {"name": "redis-tls", "secret": {"secretName": "ca"}} in planner["volumes"]


def test_pods_restart_together_when_a_rendering_makes_up_another_password():
    def checksums(**values):
        pods = pod_templates(render("gce", **values))
        return {
            name: pod["metadata"]["annotations"]["checksum/secrets"] for name, pod in pods.items()
        }

    first, second = checksums(), checksums()
    assert first["planner"] == first["watcher"]
    assert not set(first.values()) & set(second.values())
    fixed = {"redis": {"password": "one"}, "flower": {"login": "a:b"}}
    assert checksums(**fixed) == checksums(**fixed)


@pytest.mark.parametrize("example", ["aws", "single-pod"])
def test_selectors_find_their_pods_and_no_pod_can_be_stranded(example):
    objects = render(example, flower=FLOWER)
    pods = pod_templates(objects)

    def selected(labels):
        return [
            name
            for name, pod in pods.items()
            if labels.items() <= pod["metadata"]["labels"].items()
        ]

    for service in ("redis", "flower"):
        home = [service if example == "aws" else "all"]
        assert (
            selected(of_kind(objects, "Service")[f"nodeherd-{service}"]["spec"]["selector"]) == home
        )
        policy = of_kind(objects, "NetworkPolicy")[f"nodeherd-{service}"]["spec"]
        assert selected(policy["podSelector"]["matchLabels"]) == home
        open_to_all = [rule["ports"] for rule in policy["ingress"] if not rule.get("from")]
        assert all(ports == [{"port": 8085}] for ports in open_to_all)
    for spec in (pod["spec"] for pod in pods.values()):
        waits = {each["key"]: each.get("tolerationSeconds") for each in spec["tolerations"]}
        assert waits["node.kubernetes.io/unreachable"] <= 30
        assert HOLD_TAINT in waits
        assert spec["priorityClassName"] in of_kind(objects, "PriorityClass")
        assert spec["enableServiceLinks"] is False


@pytest.mark.parametrize(
    ("redis", "image", "policy"),
    [
        ({}, "redis:8.2-alpine", None),
        ({"image": "mirror/redis:7"}, "mirror/redis:7", None),
        ({"image": {"pullPolicy": "Never"}}, "redis:8.2-alpine", "Never"),
        ({"image": {"repository": "mirror/redis", "tag": "7"}}, "mirror/redis:7", None),
    ],
)
def test_the_bundled_redis_takes_an_image_and_a_pull_policy(redis, image, policy):
    (container,) = pod_templates(render("gce", redis=redis))["redis"]["spec"]["containers"]
    assert (container["image"], container.get("imagePullPolicy")) == (image, policy)


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_pod_keeps_to_linux(example):
    for pod in pod_templates(rendered(example)).values():
        assert pod["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}


def test_a_node_selector_adds_to_that():
    for pod in pod_templates(render("gce", nodeSelector={"pool": "system"})).values():
        assert pod["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "system"}


def test_the_rules_and_the_dashboard_are_shipped_as_written():
    switches = dict.fromkeys(("podMonitor", "prometheusRule", "dashboard"), True)
    objects = render("gce", monitoring=switches | {"labels": {"release": "prometheus"}})
    rules, monitor, dashboard = (
        of_kind(objects, kind)["nodeherd"] for kind in ("PrometheusRule", "PodMonitor", "ConfigMap")
    )
    assert rules["spec"] == yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text())
    assert dashboard["data"]["nodeherd.json"] == (CHART / "monitoring/dashboard.json").read_text()
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert monitor["metadata"]["labels"]["release"] == "prometheus"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"dryrun": True}, ["dryrun"]),
        ({"nodeGroups": ["general"], "redis": {"password": "a/b"}}, ["nodeGroups", "password"]),
        ({"extraArgs": {"dry-run": True}, "autoDiscovery": []}, ["set dryRun", "which groups"]),
        ({"extraArgs": {"cluster-name": "a", "dry": False}}, ["set clusterName", "set dryRun"]),
        ({"redis": {"bundled": False}, "chatops": {"enabled": True}}, ["redis.url", "botToken"]),
        ({"watcher": {"serviceAccount": {"create": False}}}, ["watcher.serviceAccount.name"]),
        ({"scaling": {"enabled": False}, "cycling": {"enabled": False}}, ["all off"]),
    ],
)
def test_bad_values_are_named(values, named):
    with pytest.raises(ToolFailed) as failure:
        render("gce", **values)
    assert [words for words in named if words not in str(failure.value)] == []
