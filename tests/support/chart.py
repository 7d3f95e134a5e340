"""Runs helm on the chart, and reads its pods as a kubelet would."""

import base64
import os
import re
import subprocess
from pathlib import Path

import yaml

from nodeherd_lab.servers import find

ROOT = Path(__file__).parents[2]
CHART = ROOT / "k8s"
EXAMPLES = sorted(path.stem for path in (CHART / "examples").glob("*.yaml"))
NAMESPACE = "nodeherd"
COMPONENT = "app.kubernetes.io/component"
# Values for the two services that the example `aws` leaves out.
JANITOR = {
    "enabled": True,
    "resqueUrls": ["redis://resque-redis.default:6379/0"],
    "podSelector": "app=resque-worker",
}
FLOWER = {"enabled": True}


class ToolFailed(Exception):
    pass


def run_tool(program, *arguments, kubeconfig=os.devnull, stdin=None):
    env = os.environ | {"KUBECONFIG": str(kubeconfig)}
    command = [program if isinstance(program, Path) else find(program), *arguments]
    done = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise ToolFailed(done.stderr)
    return done.stdout


def helm(verb, example, values=None, kubeconfig=os.devnull, chart=CHART):
    """`verb` is such as `upgrade --install`. `values` outrank the example's."""
    files = ["-f", chart / "examples" / f"{example}.yaml", "-f", "-"]
    arguments = [*verb.split(), "nodeherd", chart, "-n", NAMESPACE, *files]
    return run_tool("helm", *arguments, kubeconfig=kubeconfig, stdin=yaml.safe_dump(values or {}))


def render(example, **values):
    text = helm("template", example, values)
    return [found for found in yaml.load_all(text, yaml.CSafeLoader) if found]


def of_kind(objects, kind):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


def pod_templates(objects):
    """By component."""
    templates = (each["spec"]["template"] for each in of_kind(objects, "Deployment").values())
    return {template["metadata"]["labels"][COMPONENT]: template for template in templates}


def secret_values(objects):
    return {
        (name, key): base64.b64decode(value).decode()
        for name, secret in of_kind(objects, "Secret").items()
        for key, value in secret["data"].items()
    }


def command_and_env(container, secrets):
    env = {}

    def expand(text):
        return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)

    for variable in container["env"]:
        source = variable.get("valueFrom", {}).get("secretKeyRef")
        value = secrets[source["name"], source["key"]] if source else expand(variable["value"])
        env[variable["name"]] = value
    return [expand(word) for word in container["command"] + container["args"]], env
