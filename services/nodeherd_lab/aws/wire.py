"""The server's side of the Query protocol, and of EC2's dialect of it.

botocore writes requests and reads replies. This does the reverse, from the same service models.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from xml.etree.ElementTree import Element, SubElement, tostring

from nodeherd.clouds.aws.api import AwsError, Document
from nodeherd_lab.aws.service_models import Shape, bad_parameter, operation_model, service_model

_REQUEST_ID = "00000000-0000-4000-8000-000000000000"
_SCALARS: dict[str, Callable[[str], object]] = {
    "boolean": lambda text: bool(("false", "true").index(text)),
    "double": float,
    "float": float,
    "integer": int,
    "long": int,
    "timestamp": datetime.fromisoformat,
}


def read_params(service: str, operation: str, form: Mapping[str, str]) -> Document:
    tree: Document = {}
    try:
        for name, value in form.items():
            *parents, leaf = name.split(".")
            branch = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[leaf] = value
        return _read_structure(operation_model(service, operation).input_shape, tree, service)
    except (AttributeError, TypeError, ValueError) as error:
        raise bad_parameter(service, f"The request is malformed: {error}") from error


def write_reply(service: str, operation: str, reply: Document) -> bytes:
    root = Element(f"{operation}Response", xmlns=service_model(service).metadata["xmlNamespace"])
    if shape := operation_model(service, operation).output_shape:
        wrapper = shape.serialization.get("resultWrapper")
        _write(SubElement(root, wrapper) if wrapper else root, shape, reply)
    if service == "ec2":
        _add(root, requestId=_REQUEST_ID)
    else:
        _add(SubElement(root, "ResponseMetadata"), RequestId=_REQUEST_ID)
    return tostring(root)


def write_error(service: str, error: AwsError) -> bytes:
    if service == "ec2":
        root = Element("Response")
        details = SubElement(SubElement(root, "Errors"), "Error")
        _add(root, RequestID=_REQUEST_ID)
    else:
        root = Element("ErrorResponse")
        details = SubElement(root, "Error")
        _add(details, Type="Sender" if error.status < 500 else "Receiver")
        _add(root, RequestId=_REQUEST_ID)
    _add(details, Code=error.code, Message=error.message)
    return tostring(root)


def _read_structure(shape: Shape, tree: Document, service: str) -> Document:
    return {
        name: _read(member, tree[key], service)
        for name, member in shape.members.items()
        if (key := _request_key(name, member, service)) in tree
    }


def _read(shape: Shape, node: Document | str, service: str) -> object:
    if isinstance(node, str):
        # An empty list is sent as an empty value.
        return [] if shape.type_name == "list" else _SCALARS.get(shape.type_name, str)(node)
    if shape.type_name != "list":
        return _read_structure(shape, node, service)
    items = node if service == "ec2" else node.get("member", {})
    return [_read(shape.member, items[number], service) for number in sorted(items, key=int)]


def _request_key(name: str, shape: Shape, service: str) -> str:
    key: str = shape.serialization.get("name", name)
    if service == "ec2":
        key = shape.serialization.get("queryName", key[0].upper() + key[1:])
    return key


def _write(element: Element, shape: Shape, value: object) -> None:
    match value:
        case dict():
            for name, item in value.items():
                member = shape.members[name]
                _write(SubElement(element, member.serialization.get("name", name)), member, item)
        case list():
            _write_list(element, shape.member, value)
        case bool():
            element.text = str(value).lower()
        case datetime():
            element.text = value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case _:
            element.text = str(value)


def _write_list(element: Element, member: Shape, items: Iterable[object]) -> None:
    for item in items:
        _write(SubElement(element, member.serialization.get("name", "member")), member, item)


def _add(parent: Element, **children: str) -> None:
    for name, text in children.items():
        SubElement(parent, name).text = text
