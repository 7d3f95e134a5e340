"""Labels and selectors in a refusal's message, written as kubectl takes them."""

from collections.abc import Mapping

from nodeherd.model.selectors import Requirement, Selector


def describe_label(key: str, labels: Mapping[str, str]) -> str:
    return f"{key}={labels[key]}" if key in labels else f"no {key} label"


def describe_requirement(requirement: Requirement) -> str:
    key, values = requirement.key, requirement.values
    match requirement.operator:
        case "Exists":
            return key
        case "DoesNotExist":
            return f"!{key}"
        case "In" | "NotIn" | "Gt" | "Lt" as operator if len(values) == 1:
            sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[operator]
            return f"{key}{sign}{values[0]}"
    return f"{key} {requirement.operator.lower()} ({','.join(values)})"


def describe_pods(selector: Selector) -> str:
    if selector is None:
        return "a pod that a null selector matches"
    if not selector:
        return "any pod"
    return f"a pod with {','.join(map(describe_requirement, selector))}"
