"""`--help` fits a screen or two, and `--help-all` has the rest."""

import re

import pytest

from nodeherd_cli.settings_command import _COMMON, SettingsCommand
from scripts.write_docs import subcommands
from tests.support.commands import Commands

WITH_SETTINGS = {
    name: command for name, command in subcommands().items() if isinstance(command, SettingsCommand)
}


def help_of(name, flag):
    return Commands({}).text(*name.split(), flag)


def listed_in(text):
    return set(re.findall(r"^  --([a-z0-9-]+)", text, re.MULTILINE))


@pytest.mark.parametrize("name", WITH_SETTINGS)
def test_help_is_short_and_says_where_the_rest_is(name):
    short, whole = help_of(name, "--help"), help_of(name, "--help-all")
    settings = {flag.name for flag in WITH_SETTINGS[name].flags}
    assert len(short.splitlines()) <= 80
    assert settings <= listed_in(whole)
    assert ("help-all" in listed_in(short)) == bool(settings - listed_in(short))


def test_run_names_what_a_first_start_needs():
    assert {"nodes", "redis-url", "dry-run"} <= listed_in(help_of("run", "--help"))


def test_every_common_setting_exists():
    assert {flag.name for one in WITH_SETTINGS.values() for flag in one.flags} >= _COMMON
