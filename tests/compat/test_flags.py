import json
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from nodeherd.model.errors import BadInput
from nodeherd.runtime.flags import flags_of
from nodeherd_cli.commands.run import RunSettings
from nodeherd_cli.compat.command import RULES, DropInCommand
from nodeherd_cli.compat.rules import Fixed, Renamed
from nodeherd_cli.main import main
from nodeherd_cli.snapshots.autoscaler import autoscaler_in

CASE = Path(__file__).parents[1] / "cases/cluster-autoscaler-defaults.txt"
DEFAULTS = [line for line in CASE.read_text().splitlines() if line.startswith("--")]
SETTINGS = {name for flag in flags_of(RunSettings) for name in flag.names}


@click.command(cls=DropInCommand, section=RunSettings)
@click.pass_context
def read(ctx, settings):
    return settings, [warning.split()[0] for warning in ctx.meta["flag warnings"]]


def run(*arguments):
    return read.main(list(arguments), standalone_mode=False)


def test_its_defaults_are_ours_but_for_the_expander_and_the_address():
    settings, warned = run(*DEFAULTS)
    assert settings == run("--expander=least-waste", "--address=:8085", "--log-format=text")[0]
    names = {flag.partition("=")[0] for flag in DEFAULTS}
    assert sorted(warned) == sorted(names - {f"--{name}" for name in [*SETTINGS, "logging-format"]})


@pytest.mark.parametrize("words", ["--v=4", "--v 4", "-v 4", "-v=4", "-v4", "--v=2 --v=4"])
def test_verbosity_is_warned_of_once_however_it_is_written(words):
    settings, warned = run(*words.split(), "--max-nodes-total", "7")
    assert (warned, settings.policy.up.max_nodes_total) == (["--v"], 7)


def test_a_switch_takes_no_word_after_it_and_underscores_are_dashes():
    words = "--logtostderr --log_dir /x --expendable_pods_priority_cutoff -5 --leader-elect"
    settings, warned = run(*words.split())
    assert warned == ["--logtostderr", "--log-dir", "--leader-elect"]
    assert settings.policy.up.expendable_pods_priority_cutoff == -5


def test_older_names_work_and_yield_to_the_newer():
    older = ["--scale-down-delay=1m", "--scale-down-trial-interval", "2m"]
    settings, warned = run(*older, "--max-empty-bulk-delete=3")
    down = settings.policy.down
    assert (down.scale_down_delay_after_add, down.scale_down_delay_after_failure) == (60, 120)
    assert (down.max_scale_down_parallelism, warned) == (3, [])
    settings, _ = run("--max-scale-down-parallelism=5", "--max-empty-bulk-delete=3")
    assert settings.policy.down.max_scale_down_parallelism == 5


def test_the_arguments_of_cyclops():
    words = (
        "-d --addr :8080 --dry --now --check-interval=15m --cnr-requeue-duration 5s --once=false"
    )
    settings, warned = run(*words.split())
    assert (settings.service.logs.log_level, settings.service.address) == ("debug", ":8080")
    assert settings.dry_run
    assert warned == ["--now", "--cnr-requeue-duration", "--once"]
    assert run("--debug=false")[0].service.logs.log_level == "info"


def test_the_charts_arguments_for_gce():
    discovery = "--node-group-auto-discovery=mig:namePrefix={},min=0,max=5"
    settings, _ = run("--cloud-provider=gce", discovery.format("web"), discovery.format("batch"))
    assert len(settings.cloud.node_group_auto_discovery) == 2


@pytest.mark.parametrize("rule", [rule for rule in RULES if isinstance(rule, Fixed)])
def test_a_value_that_would_change_behaviour_is_refused_by_name(rule):
    for name in rule.names:
        assert run(f"--{name}={rule.values[0]}")[1] == [f"--{name}"]
        other = {"true": "false", "false": "true"}.get(rule.values[0], "other")
        with pytest.raises(BadInput, match=f"^--{name}: only "):
            run(f"--{name}={other}")


def test_equal_values_need_not_be_spelt_alike():
    assert len(run("--max-free-difference-ratio=.050", "--scale-up-from-zero=T")[1]) == 2


def test_every_refusal_is_listed_with_the_other_problems():
    flags = ["--kubernetes=https://me:hunter2@127.0.0.1", "--profiling=maybe", "--expander=grpc"]
    result = CliRunner().invoke(main, ["run", "all", *flags, "--nodes=0:1:a", "--estimator"])
    assert result.exit_code == 2
    named = [line.split(": ")[1] for line in result.stderr.splitlines()]
    assert named == ["--kubernetes", "--profiling", "--estimator", "--expander"]
    assert "hunter2" not in result.stderr


def test_no_rule_is_dead_and_help_lists_none():
    names = [name for rule in RULES for name in rule.names]
    assert len(names) == len(set(names))
    assert not SETTINGS & set(names)
    assert {rule.setting for rule in RULES if isinstance(rule, Renamed)} <= SETTINGS
    assert "--stderrthreshold" not in CliRunner().invoke(main, ["run", "--help-all"]).output


def test_plan_reads_a_running_autoscaler_by_the_same_rules():
    words = ["--scale-down-delay", "1m", "-v", "4", "--enable-provisioning-requests"]
    pod = {
        "metadata": {"name": "scaler", "namespace": "kube-system"},
        "spec": {"containers": [{"command": ["./cluster-autoscaler"], "args": words}]},
        "status": {"phase": "Running"},
    }
    warnings = []
    texts = autoscaler_in(json.dumps(pod).encode()).policy_texts(warnings)
    assert texts == {"scale_down_delay_after_add": ["1m"]}
    (warning,) = warnings
    assert "--enable-provisioning-requests" in warning
