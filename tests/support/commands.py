"""The `nodeherd` command, run in this process with a given environment."""

import json

from click.testing import CliRunner

from nodeherd_cli.main import main


class Commands:
    def __init__(self, env):
        self.env = env
        # All that the commands have printed.
        self.printed = []

    def run(self, *arguments, status=0):
        result = CliRunner().invoke(
            main, [*map(str, arguments)], env=self.env, prog_name="nodeherd", catch_exceptions=False
        )
        self.printed.append(result.output)
        assert status is None or result.exit_code == status, result.output
        return result

    def text(self, *arguments, status=0):
        return self.run(*arguments, status=status).output

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "-o", "json", status=status).stdout or "null")
