"""Pages that need no network and no script. Whatever goes into one is text, never markup."""

import jinja2

from nodeherd.model.words import some
from nodeherd_cli.render import text


def render_page(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nodeherd_cli.render", "."),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=text.counted, hourly=text.hourly, monthly=text.monthly, some=some
    )
    return environment.get_template(template).render(**values)


def _visible(value: object) -> object:
    """Escaping leaves control characters alone, and U+202E would reverse the text after it."""
    is_markup = hasattr(value, "__html__")
    return text.plain(value) if isinstance(value, str) and not is_markup else value
