"""Splits JSON and YAML files into API objects, sorted by kind and still undecoded."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Raw

from nodeherd.files import name_of, read_utf8, yaml_documents
from nodeherd.kube.convert.objects import BadField, Json, Part, decode, decode_list
from nodeherd.kube.kinds import ADMISSION_KINDS, KINDS
from nodeherd.model.errors import BadInput
from nodeherd_cli.snapshots import recorded
from nodeherd_cli.snapshots.typos import letters_of

_GROUPS = {name: kind.group for name, kind in (KINDS | ADMISSION_KINDS).items()} | {
    "CronJob": "batch",
    recorded.KIND: recorded.API_GROUP,
    "HorizontalPodAutoscaler": "autoscaling",
}
_KIND_BY_LETTERS = {kind.lower(): kind for kind in (*_GROUPS, "List")}
_EXPECTED = "what `kubectl get -o json` or `-o yaml` prints"
_SUFFIXES = (".json", ".yaml", ".yml")
# How kubectl begins a pod. Matching it spares one pass over nearly all of a dump.
_POD = re.compile(rb'\{\s*"apiVersion":\s*"v1",\s*"kind":\s*"Pod"')
_LOOKS_LIKE_JSON = re.compile(r"\s*([{\[]|//)")
# `kubectl cluster-info dump` writes these between its lists. The last line may have no newline.
_LOGS = re.compile(
    r"^==== START logs for .*?(?:==== END logs for [^\n]*|(?P<cut>\Z))", re.MULTILINE | re.DOTALL
)
# Text up to this size that fails as JSON gets a second try as YAML, which is far slower.
_YAML_RETRY_BYTES = 4 * 2**20


class _Head(Part, frozen=True):
    api_version: str = ""
    kind: str = ""
    items: Raw = Raw()
    debugged_nodes: Raw = msgspec.field(name="NodeList", default=Raw())


class _List(Part, frozen=True):
    api_version: str
    kind: str
    items: list[Raw]


class NotAnObject(BadInput):
    """Valid JSON or YAML, but not of Kubernetes."""


class ObjectFile:
    """The objects of one file."""

    def __init__(self, path: Path) -> None:
        self.name = name_of(path)
        # A kind with no objects is here if the file has an empty list of it, such as a PodList.
        self.objects: defaultdict[str, list[Json]] = defaultdict(list)
        # Objects of the kinds that we do not know, each after its API group and its kind.
        self.others: list[tuple[str, str, Json]] = []
        self.is_empty = True
        try:
            self._read(read_utf8(path))
        except RecursionError as error:
            raise BadInput(f"{self.name}: nesting is deeper than the limit") from error

    def _read(self, content: bytes) -> None:
        try:
            # The common case, and the large one, in a single pass.
            whole = msgspec.json.decode(content, type=_List)
        except msgspec.DecodeError:
            for number, document in enumerate(self._documents(content.decode()), 1):
                self._take(document, _Head(), f"document {number}")
        else:
            self._take_items(whole.items, _Head(whole.api_version, whole.kind), "")

    def _documents(self, text: str) -> Iterable[Json]:
        if "==== START logs for " in text:
            if any(log["cut"] is not None for log in _LOGS.finditer(text)):
                raise BadInput(f"{self.name}: a container's logs have no end: it is cut short")
            text = _LOGS.sub("" if _LOOKS_LIKE_JSON.match(text) else "---", text)
        if not _LOOKS_LIKE_JSON.match(text):
            return self._yaml(text)
        try:
            return msgspec.json.Decoder(Raw).decode_lines(text)
        except msgspec.DecodeError as error:
            refusal = BadInput(f"{self.name}: {_json_problem(error, text)}")
        if len(text) > _YAML_RETRY_BYTES:
            raise refusal
        try:
            return list(self._yaml(text))
        except BadInput as error:
            raise refusal from error

    def _yaml(self, text: str) -> Iterator[bytes]:
        # Charts do repeat labels. At the top, a repeat is two files joined without `---`.
        return map(msgspec.json.encode, yaml_documents(text, self.name, unique_keys_to=1))

    def _take(self, raw: Json, parent: _Head, place: str) -> None:
        start = bytes(memoryview(raw)[:1])
        if start == b"[":
            self._take_items(decode_list(raw), parent, f"{place}: ")
        elif start == b"{":
            try:
                self._take_object(raw, decode(raw, _Head), parent, place)
            except BadField as error:
                raise BadInput(f"{self.name}: {place}: {error}") from error
        elif bytes(raw) != b"null":
            raise NotAnObject(
                f"{self.name}: {place} is not a Kubernetes object; expected {_EXPECTED}"
            )

    def _take_object(self, raw: Json, head: _Head, parent: _Head, place: str) -> None:
        # The items of a PodList do not say what they are.
        kind = head.kind or parent.kind.removesuffix("List")
        if not kind and len(head.debugged_nodes):
            raise NotAnObject(
                f"{self.name}: a debugging snapshot of Cluster Autoscaler lacks budgets, volumes "
                f"and the pods that fit nowhere; give {_EXPECTED}"
            )
        if not kind:
            cut = "; is the file cut short?" if len(head.items) else ""
            raise (BadInput if cut else NotAnObject)(f"{self.name}: {place} has no `kind`{cut}")
        meant = _KIND_BY_LETTERS.get(letters_of(kind), kind)
        if meant != kind:
            raise BadField("kind", f"{kind!r} is no kind; did you mean {meant}?")
        self.is_empty = False
        api_version = head.api_version if head.kind else parent.api_version
        if kind.endswith("List") and len(head.items):
            try:
                items = decode_list(head.items)
            except BadField as error:
                raise error.under("items") from error
            self._take_items(items, head, f"{place}: ")
        elif _is_known(kind, api_version):
            self.objects[kind].append(raw)
        else:
            self.others.append((api_version.rpartition("/")[0], kind, raw))

    def _take_items(self, items: list[Raw], parent: _Head, place: str) -> None:
        self.is_empty = False
        kind = parent.kind.removesuffix("List")
        if _is_known(kind, parent.api_version):
            self.objects.setdefault(kind, [])
        pods = []
        is_pod = _POD.match
        for index, item in enumerate(items):
            if is_pod(item):
                pods.append(item)
            else:
                self._take(item, parent, f"{place}items[{index}]")
        if pods:
            self.objects["Pod"] += pods


def read_files(paths: Iterable[Path], warnings: list[str]) -> list[ObjectFile]:
    """A folder stands for the JSON and YAML files at any depth in it."""
    files = []
    for path in dict.fromkeys(paths):
        if not path.is_dir():
            files.append(ObjectFile(path))
            continue
        inside = sorted(found for found in path.rglob("*") if _is_manifest(found, path))
        if not inside:
            raise BadInput(f"{path}: the folder has no JSON or YAML files")
        for found in inside:
            try:
                files.append(ObjectFile(found))
            except NotAnObject:
                warnings.append(f"{found} holds no Kubernetes objects, and is left out.")
    return files


def _is_manifest(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    named = path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
    return named and not hidden and path.is_file()


def _is_known(kind: str, api_version: str) -> bool:
    """Other projects reuse names: Longhorn has a Node, and Volcano a Job."""
    group = api_version.rpartition("/")[0]
    return kind in _GROUPS and group in (_GROUPS[kind], "", "extensions")


def _json_problem(error: msgspec.DecodeError, text: str) -> str:
    if "truncated" in str(error):
        return "the JSON is cut short (truncated)"
    problem, _, offset = str(error).rstrip(")").partition(" (byte ")
    line = text.encode().count(b"\n", 0, int(offset or 0)) + 1
    return f"line {line}: {problem}"
