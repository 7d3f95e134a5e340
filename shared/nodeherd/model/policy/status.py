import re
from typing import Annotated

from nodeherd.model.keys import READ_CONFIGS
from nodeherd.model.setting import Section, setting

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def _parse_config_name(name: str) -> str:
    if len(name) > 253 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise ValueError(f"{name!r} is not a name of lower-case letters, digits, dots and dashes")
    if name in READ_CONFIGS:
        raise ValueError(f"the ConfigMap {name} has another use")
    return name


class StatusPolicy(Section, frozen=True):
    """Cluster Autoscaler's status ConfigMap"""

    write_status_configmap: Annotated[
        bool, setting("Keep the status ConfigMap current, and put Events on it.")
    ] = True
    status_config_map_name: Annotated[
        str, setting("Its name, in `--namespace`.", parse=_parse_config_name, metavar="NAME")
    ] = "cluster-autoscaler-status"
