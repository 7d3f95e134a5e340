import click
import pytest
from click.testing import CliRunner

from nodeherd.model.errors import BadInput
from nodeherd_cli.commands.run import RunSettings
from nodeherd_cli.main import main
from nodeherd_cli.settings_command import SettingsCommand


@click.command(cls=SettingsCommand, section=RunSettings)
def read(settings):
    return settings


def settings_from(*arguments):
    return read.main(list(arguments), standalone_mode=False)


def test_flags_outrank_variables_and_variables_the_file(tmp_path, monkeypatch):
    file = tmp_path / "nodeherd.yaml"
    file.write_text("max-nodes-total: 1\ncluster_name: file\nnodes: [0:10:a, 1:2:b]\n")
    monkeypatch.setenv("NODEHERD_MAX_NODES_TOTAL", "2")
    monkeypatch.setenv("NODEHERD_CLUSTER_NAME", "variable")
    settings = settings_from("--config", str(file), "--max-nodes-total=3")
    assert settings.policy.up.max_nodes_total == 3
    assert settings.service.cluster_name == "variable"
    assert [group.name for group in settings.cloud.nodes] == ["a", "b"]


@pytest.mark.parametrize(("flag", "value"), [("", True), ("=false", False), ("=TRUE", True)])
def test_a_switch_is_written_as_in_go(flag, value, monkeypatch):
    monkeypatch.setenv("NODEHERD_SCALING", str(not value))
    assert settings_from(f"--scaling{flag}").policy.up.scaling is value


def test_every_problem_is_listed_at_once(tmp_path):
    file = tmp_path / "nodeherd.yaml"
    file.write_text("scan-intervall: 5s\n")
    arguments = ["--max-nodes-totl", "5", "--scale-down-unneeded-time=10", f"--config={file}"]
    environment = {"NODEHERD_MAX_NODES_TOTAL": "many"}
    result = CliRunner().invoke(main, ["run", "all", *arguments], env=environment)
    assert result.exit_code == 2
    assert sorted(result.stderr.splitlines()) == [
        "nodeherd: --max-nodes-totl: no such flag; did you mean --max-nodes-total?",
        "nodeherd: --scale-down-unneeded-time: '10' is not a duration such as 90s or 1h30m",
        f"nodeherd: {file}: scan-intervall: no such setting; did you mean scan-interval?",
        "nodeherd: NODEHERD_MAX_NODES_TOTAL: 'many' is not valid: expected a whole number",
        "nodeherd: no groups to manage: give --nodes or --node-group-auto-discovery",
    ]


def test_a_bad_redis_url_is_not_repeated():
    with pytest.raises(BadInput, match="--redis-url") as raised:
        settings_from("--redis-url=reddis://:hunter2@127.0.0.1")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("address", ["0.0.0.0:5555", ":5555", "flower.example:80"])
def test_flower_needs_a_login_beyond_loopback(address):
    with pytest.raises(BadInput, match="--flower-login"):
        settings_from(f"--flower-address={address}")
    assert settings_from(f"--flower-address={address}", "--flower-login=on-call:secret")
