"""Creates requests, shows them, and follows them to their end."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import click
import msgspec
import yaml

from nodeherd.kube.api import KubeApi
from nodeherd.kube.cycling.convert import request_of
from nodeherd.kube.cycling.kinds import REQUESTS, request_path
from nodeherd.kube.cycling.manifests import Manifest, request_manifest
from nodeherd.model.cycling import CycleRequest, NewRequest, Phase
from nodeherd.model.errors import NotFound, Refused, Unavailable
from nodeherd_cli.render.text import as_json, plain

_LOOK_EVERY = 0.5
_UNANSWERED_AFTER = 30.0
_LONGEST_OUTAGE = 120.0


@dataclass(frozen=True)
class Output:
    api: KubeApi
    # Empty for text.
    form: str

    def say(self, line: str) -> None:
        click.echo(plain(line), err=bool(self.form))

    def show(self, manifests: Sequence[Manifest]) -> None:
        if not self.form:
            return
        listed = {"apiVersion": "v1", "kind": "List", "items": list(manifests)}
        shown = manifests[0] if len(manifests) == 1 else listed
        if self.form == "yaml":
            click.echo(yaml.safe_dump(shown, sort_keys=False), nl=False)
        else:
            click.echo(as_json(shown))

    def create(self, request: NewRequest, *, dry: bool) -> Manifest:
        path, query = REQUESTS.path_in(request.namespace), {"dryRun": "All"} if dry else None
        reply = self.api.request("POST", path, request_manifest(request), query=query)
        key = f"{request.namespace}/{request.name}"
        self.say(f"{'would create' if dry else 'created'} request {key}")
        return msgspec.json.decode(reply, type=Manifest)

    def finish(self, manifests: Sequence[Manifest], *, wait: bool, goal: Phase) -> None:
        """With `wait`, it raises Refused unless every request ends in the phase `goal`."""
        if wait:
            manifests = self._follow(manifests)
        self.show(manifests)
        missed = [one for one in map(_record, manifests) if one.standing.phase is not goal]
        if wait and missed:
            ends = (
                f"request {r.key} ended {r.standing.phase}: {r.standing.message}" for r in missed
            )
            raise Refused(plain("; ".join(ends)))

    def _follow(self, manifests: Sequence[Manifest]) -> list[Manifest]:
        latest = {_record(one).key: one for one in manifests}
        said: dict[str, str] = {}
        began = heard_at = time.monotonic()
        while running := [
            k for k, one in latest.items() if not _record(one).standing.phase.is_final
        ]:
            time.sleep(_LOOK_EVERY)
            for key in running:
                try:
                    latest[key], heard_at = self.api.get(request_path(key)), time.monotonic()
                except NotFound:
                    raise Refused(f"request {key} was deleted") from None
                except Unavailable:
                    if time.monotonic() > heard_at + _LONGEST_OUTAGE:
                        raise
                line = _progress(_record(latest[key]), time.monotonic() - began)
                if line != said.get(key):
                    self.say(line)
                    said[key] = line
        return list(latest.values())


def _record(manifest: Manifest) -> CycleRequest:
    return request_of(msgspec.json.encode(manifest))


def _progress(request: CycleRequest, waited: float) -> str:
    standing = request.standing
    if standing.phase is Phase.NEW:
        doubt = ": is nodeherd running with --cycling, and has Cyclops let go of its lock?"
        return f"{request.name}  not taken up yet{doubt if waited > _UNANSWERED_AFTER else ''}"
    count = f"{standing.cycled}/{len(standing.nodes) or '?'}"
    return f"{request.name}  {count}  {standing.phase}: {standing.message}"
