"""Drafts the requests that a person asks for. It reads records, and writes nothing."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeherd.model.cycling import CycleRequest, NewRequest, NodeGroup, Phase
from nodeherd.model.cycling_faults import LONGEST_NAME, name_faults, node_group_faults
from nodeherd.model.cycling_spec import NodeGroupSpec, Validation
from nodeherd.model.errors import BadInput, Refused
from nodeherd.model.nodes import Node
from nodeherd.model.records import Records
from nodeherd.model.selectors import Selector, selects

_SUFFIX_BYTES = 3


@dataclass(frozen=True)
class CycleOptions:
    """The NodeGroups are those named, or those that the selector selects."""

    names: Sequence[str] = ()
    selector: Selector = None
    namespace: str = "kube-system"
    # Gives the name `PREFIX-NODEGROUP`. Without one, the name ends at random.
    prefix: str = ""
    nodes: Sequence[str] = ()
    # None leaves the NodeGroup's own value.
    concurrency: int | None = None
    cycling_timeout: str | None = None
    skip_initial_health_checks: bool | None = None
    skip_pre_termination_checks: bool | None = None
    reason: str = "cli"


@dataclass
class Drafts:
    requests: list[NewRequest] = field(default_factory=list)
    # By NodeGroup: why it gets no request.
    skipped: dict[str, str] = field(default_factory=dict)


def draft_requests(records: Records, options: CycleOptions) -> Drafts:
    """`records` holds the NodeGroups and the Nodes. Raises BadInput for a name that is neither."""
    groups, nodes = records[NodeGroup], records[Node]
    unknown = [f"there is no NodeGroup {name!r}" for name in options.names if name not in groups]
    unknown += [
        f"--nodes: there is no node {name!r}" for name in options.nodes if name not in nodes
    ]
    if unknown:
        raise BadInput(*unknown)
    drafts = Drafts()
    for name, group in sorted(groups.items()):
        if name in options.names or selects(options.selector, group.labels):
            spec = _overridden(group.spec, options)
            selected = {
                key for key, node in nodes.items() if spec.node_selector.selects(node.labels)
            }
            named = tuple(sorted(selected.intersection(options.nodes)))
            request_name = f"{options.prefix.lower()}-{name}" if options.prefix else _unique(name)
            faults = [*node_group_faults(spec), *name_faults(request_name)]
            if not selected:
                faults.append("spec.nodeSelector: it selects no node")
            elif options.nodes and not named:
                faults.append("it has none of the nodes of --nodes")
            if why := group.fault or "; ".join(faults):
                drafts.skipped[name] = why
            else:
                origin = options.prefix.lower() or "cli"
                request = spec.request(named)
                drafts.requests.append(
                    NewRequest(options.namespace, request_name, request, origin, options.reason)
                )
    covered = {name for request in drafts.requests for name in request.spec.node_names}
    if drafts.requests and (strays := sorted(set(options.nodes) - covered)):
        raise BadInput(f"--nodes: in none of these NodeGroups: {', '.join(strays)}")
    return drafts


def draft_retry(failed: CycleRequest) -> NewRequest:
    """A request for the nodes that are left. Its success deletes the one that failed."""
    if failed.standing.phase is not Phase.FAILED:
        phase = failed.standing.phase or "new"
        raise Refused(f"request {failed.key} is {phase}, and only a Failed one can be retried")
    if failed.fault:
        raise Refused(f"request {failed.key} is invalid: {failed.fault}")
    spec = failed.spec
    if failed.standing.nodes:
        names = tuple(old.name for old in failed.standing.nodes)
        spec = replace(spec, node_names=names, validation_options=Validation(True))
    name = _unique(f"retry-{failed.name.removeprefix('retry-')}")
    return NewRequest(failed.namespace, name, spec, "retry", f"retry of {failed.name}")


def require_cancellable(request: CycleRequest) -> None:
    if request.standing.phase.is_final:
        raise Refused(f"request {request.key} has ended {request.standing.phase} already")


def _overridden(spec: NodeGroupSpec, options: CycleOptions) -> NodeGroupSpec:
    def given(*names: str) -> dict[str, object]:
        return {name: value for name in names if (value := getattr(options, name)) is not None}

    settings = replace(spec.cycle_settings, **given("concurrency", "cycling_timeout"))
    skips = given("skip_initial_health_checks", "skip_pre_termination_checks")
    return replace(spec, cycle_settings=settings, **skips)


def _unique(stem: str) -> str:
    suffix = secrets.token_hex(_SUFFIX_BYTES)
    lettered = stem if stem[0].isalpha() else f"cycle-{stem}"
    return f"{lettered.replace('.', '-')[: LONGEST_NAME - len(suffix) - 1]}-{suffix}"


def find_request(records: Records, name: str) -> CycleRequest:
    found = [one for one in records[CycleRequest].values() if name in (one.key, one.name)]
    if len(found) != 1:
        raise BadInput(f"give {name!r} as NAMESPACE/NAME" if found else f"no request is {name!r}")
    return found[0]
