"""Renders a chat template, with the tags, filters and variables that transformers gives it."""

from __future__ import annotations

import functools
import json
import time
from pathlib import Path
from typing import NoReturn

import jinja2.ext
import jinja2.parser
import jinja2.sandbox

import vyre


class GenerationTag(jinja2.ext.Extension):
    """It marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012 (Jinja's own attribute)

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        parser.stream.skip()
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def render(
    folder: Path, template: str | dict[str, str], prompt: str, special: dict[str, str]
) -> str:
    """The text of one user's message, up to where the answer begins."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
    )
    # Jinja's own escapes for HTML, and sorts keys.
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.globals |= {"raise_exception": _refuse, "strftime_now": time.strftime}
    messages = [{"role": "user", "content": prompt}]
    try:
        if isinstance(template, dict):
            template = template.get("default") or _refuse(f"none of {list(template)} is 'default'")
        return environment.from_string(template).render(
            special, messages=messages, tools=None, documents=None, add_generation_prompt=True
        )
    except Exception as error:  # A template is a program, and can raise anything.
        cause = f"the chat template of {str(folder)!r} fails: {error}"
        raise vyre.Error("E_FILE", cause, "Mend it, or give --raw to go without.") from None
