"""Checks settings against the schema, and words what is wrong."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from es_mpi.config.fields import Settings
from es_mpi.config.schema import Config, flatten, known_keys
from es_mpi.core import InputError, did_you_mean


def _unknown(key: str) -> str:
    """A right name in the wrong section is the likeliest slip, then a misspelling."""
    namesakes = [known for known in known_keys() if known.split(".")[-1] == key.split(".")[-1].lower()]
    hint = f" (did you mean {' or '.join(namesakes)}?)" if namesakes else did_you_mean(key, known_keys())
    return f"unknown setting {key}{hint}"


def _word(error: ErrorDetails) -> str:
    key, given = ".".join(map(str, error["loc"])), error["input"]
    if error["type"] == "extra_forbidden":
        return _unknown(next(iter(flatten({key: given})), key))
    if error["type"] == "value_error":
        reason = str(error["ctx"]["error"])
        return reason if key in Config.model_fields or not key else f"{key} {reason}"
    if error["type"] in ("model_type", "dict_type"):
        return f"{key} must be a table of settings, not {given!r:.60}"
    rule = error["msg"].replace("Input should", "must").replace("a valid integer", "a whole number")
    return f"{key} {rule.replace('a valid ', 'a ')}, not {given!r:.60}"


def check(settings: Settings) -> Config:
    try:
        return Config.from_stated(settings)
    except ValidationError as invalid:
        # An unknown key comes first: it often explains the other errors.
        first = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError(_word(first)) from None
