"""Damages a JSON-like document in one place, and writes it out as JSON or YAML."""

import copy
import json

from hypothesis import strategies as st

MISSING, TWICE = "<missing>", "<twice>"
# Put in as text, since Python cannot or will not write these.
_LITERALS = {
    "<deep list>": "[" * 5000 + "]" * 5000,
    "<deep mapping>": '{"a":' * 900 + "1" + "}" * 900,
    "<1e999>": "1e999",
    "<many digits>": "9" * 5000,
    "<half a character>": '"\\ud800"',
}
_YAML_LITERALS = {
    "<own alias>": "&own [*own]",
    "<no anchor>": "*nothing",
    "<bad merge>": "{<<: [1]}",
    "<laughs>": "[&l0 [a, a], "
    + ", ".join(f"&l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12))
    + "]",
    "<tag>": "!!python/object/apply:os.getcwd []",
}
ODD_VALUES = [
    *(MISSING, TWICE, None, True, [], {}, [None], [[]], {"": None}, {"a": {}}),
    *(0, -1, 0.5, 1e-300, 2**31 - 1, 2**63 - 1, -(2**63), 10**30, 1e300, -1e300),
    *("", " ", "x", "a/b/c", "[/b]\x1b\x00\n{0}%s", "x" * 100_000, "²", "nan", "inf", "1Ei", "1n"),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "2562047h", "999%"),
    *_LITERALS,
    *_YAML_LITERALS,
]


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from paths_in(item, (*path, key))


def damaged(document, path, odd):
    """A copy, which shares all but the way to `path`."""
    key, *rest = path
    changed = copy.copy(document)
    if rest:
        changed[key] = damaged(document[key], rest, odd)
    elif odd == MISSING:
        del changed[key]
    elif odd == TWICE and isinstance(changed, list):
        changed.append(changed[key])
    else:
        changed[key] = [changed[key]] * 2 if odd == TWICE else odd
    return changed


def written(document, as_yaml=False):
    text = json.dumps(document)
    as_yaml = as_yaml or any(name in text for name in _YAML_LITERALS)
    for name, literal in (_LITERALS | _YAML_LITERALS).items():
        text = text.replace(f'"{name}"', literal)
    return f"---\n{text}\n" if as_yaml else text


def damaged_texts(document):
    return st.builds(
        lambda path, odd, as_yaml: written(damaged(document, path, odd), as_yaml),
        st.sampled_from(list(paths_in(document))),
        st.sampled_from(ODD_VALUES),
        st.booleans(),
    )
