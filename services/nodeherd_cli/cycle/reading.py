"""Reads cycling's objects straight from the API server."""

from nodeherd.kube.api import KubeApi
from nodeherd.kube.convert import Converter
from nodeherd.kube.cycling.convert import CyclingConverter
from nodeherd.kube.cycling.kinds import API_GROUP
from nodeherd.kube.kinds import KINDS, Kind
from nodeherd.model.errors import NotFound, Refused
from nodeherd.model.records import Record


def read_all(api: KubeApi, kind: Kind, namespace: str = "") -> list[Record]:
    converter = Converter(lenient=True) if kind in KINDS.values() else CyclingConverter()
    try:
        items = api.items(kind.path_in(namespace) if namespace else kind.path)
    except NotFound as error:
        raise Refused(f"the CRD {kind.plural}.{API_GROUP} is not installed") from error
    return [record for raw in items for record in converter.convert(kind.name, raw).records]
