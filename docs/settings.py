"""Writes settings.md from the definitions in es_mpi/config. Run it after changing one:

python docs/settings.py
"""

import ast
import inspect
import json
import typing
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from es_mpi.config.checking import check
from es_mpi.config.parameters import Parameter
from es_mpi.config.policy import MirrorSettings
from es_mpi.config.problem import WrapperSettings
from es_mpi.config.schema import Config

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """\
# Settings

<!-- Made by `python docs/settings.py`. Edit the docstrings in es_mpi/config, and run that. -->

A setting is a key in a TOML file, or `KEY=VALUE` on the command line. [Training](training.md) says how those
combine with a preset. Keys, ids and names such as `ars` may be in any letter case. Keys within `kwargs`, the
names of parameters, and names in your own code are taken as written.

The defaults are those of a TOML file that states only its problem: an environment, or a function of 10
parameters. A command's are a function's, unless it is named.
A [`MujocoTask`](robots.md#the-defaults) has others.
A preset has defaults of its own, which
`es-mpi presets NAME` prints.
"""
PROBLEMS = {
    "an environment": {"env": "any"},
    "a function": {"function": "any:thing", "dim": 10},
    "a command": {"command": ["any"], "parameters": {x: {"start": 1.0} for x in "abcdefghij"}},
}
NESTED = {
    "problem.parameters.NAME": Parameter,
    "problem.wrappers[]": WrapperSettings,
    "policy.mirror": MirrorSettings,
}
NOUNS = {"integer": "whole number", "string": "text", "boolean": "true or false", "object": "table"}
LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "le": "≤", "exclusiveMaximum": "<"}


def docstrings(model: type[BaseModel]) -> dict[str, str]:
    """The string that follows each field's declaration."""
    found = {}
    for each in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        body = ast.parse(inspect.getsource(each)).body[0].body
        for field, after in pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = " ".join(after.value.value.split())
    return found


def _given_to_validators(parts: Any) -> dict[str, Any]:
    """The `names` of a `one_of`, or the `words` of a `described_as`, anywhere in an annotation."""
    found = {}
    for part in parts:
        if inspect.isfunction(function := getattr(part, "func", None)):
            found |= inspect.getclosurevars(function).nonlocals
        found |= _given_to_validators(typing.get_args(part))
    return found


def _kind(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return "table"
    if "anyOf" in schema:
        return " or ".join(_kind(each) for each in schema["anyOf"] if each.get("type") != "null")
    if schema.get("type") == "array":
        return "list"
    limits = [f"{sign} {schema[key]:g}" for key, sign in LIMITS.items() if abs(schema.get(key, 1e18)) < 1e18]
    noun = NOUNS.get(schema.get("type"), schema.get("type", "any"))
    return f"{noun} {' and '.join(limits)}".strip()


def takes(field: FieldInfo) -> str:
    given = _given_to_validators([field.annotation, *field.metadata])
    if "names" in given:
        return ", ".join(f"`{name}`" for name in given["names"])
    return given.get("words") or _kind(TypeAdapter(field.rebuild_annotation()).json_schema())


def _shown(value: Any) -> str:
    if value in (None, [], {}):
        return "none"
    return f"`{value if isinstance(value, str | float) else json.dumps(value)}`"


def default(section: str, name: str) -> str:
    """What a run gets that states only its problem: for each kind of problem, where they differ."""
    kinds: dict[str, list[str]] = {}
    for kind, problem in PROBLEMS.items():
        config = check({"problem": problem})
        if section == "problem" and (name in problem or name in config.problem.inapplicable()):
            continue
        if section in ("", *config.to_settings()):
            kinds.setdefault(_shown(getattr(getattr(config, section, config), name)), []).append(kind)
    if len(kinds) < 2:
        return "".join(kinds).replace("none", "")
    return "; ".join(f"{value} for {' or '.join(users)}" for value, users in kinds.items()).replace(
        " or a command", ""
    )


def table(prefix: str, model: type[BaseModel]) -> Iterator[str]:
    meanings = docstrings(model)
    yield "| key | takes | default | meaning |\n|---|---|---|---|"
    for name in sorted(model.model_fields, key=lambda name: name not in model.__annotations__):
        field, key = model.model_fields[name], f"{prefix}.{name}".lstrip(".")
        if inspect.isclass(field.annotation) and issubclass(field.annotation, BaseModel):
            continue
        if name not in meanings:
            raise SystemExit(f"{key} has no docstring, in {inspect.getfile(model)}")
        usual = "`false`" * (field.default is False) if prefix in NESTED else default(prefix, name)
        cells = (f"`{key}`", takes(field), usual, meanings[name])
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page() -> str:
    sections = {}
    for name, field in Config.model_fields.items():
        if inspect.isclass(field.annotation) and issubclass(field.annotation, BaseModel):
            sections[name] = field.annotation
            sections |= {key: model for key, model in NESTED.items() if key.startswith(f"{name}.")}
    lines = [INTRODUCTION, *table("", Config)]
    for name, model in sections.items():
        about = [inspect.cleandoc(model.__doc__), ""] if model.__doc__ else []
        lines += ["", f"{'###' if name in NESTED else '##'} {name}", "", *about, *table(name, model)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
