"""Gymnasium's ids, in any letter case. Atari's are registered when one is asked for."""

from contextlib import suppress

import gymnasium

from es_mpi.core import InputError, did_you_mean


def _matches(name: str) -> list[str]:
    if name in gymnasium.registry:
        return [name]
    return [known for known in gymnasium.registry if known.lower() == name.lower()]


def spelled(name: str) -> str:
    """The id as it is registered, or as given where there is no single such id."""
    if not _matches(name) and ":" not in name:
        with suppress(ImportError):
            import ale_py  # noqa: F401
    matches = _matches(name)
    return matches[0] if len(matches) == 1 else name


def unknown(name: str) -> InputError:
    if matches := _matches(name):
        return InputError(f"the environment {name} could be {' or '.join(matches)}")
    latest = sorted(spec.id for spec in gymnasium.registry.values() if name.lower() in _bare_names(spec))
    hint = f" (did you mean {latest[-1]}?)" if latest else did_you_mean(name, gymnasium.registry)
    return InputError(f"unknown environment {name}{hint}")


def _bare_names(spec: gymnasium.envs.registration.EnvSpec) -> tuple[str, str]:
    return spec.name.lower(), f"{spec.namespace}/{spec.name}".lower()
