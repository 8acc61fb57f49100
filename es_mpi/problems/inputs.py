"""The files that each call of a command starts with: `problem.templates`."""

import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from es_mpi.core import InputError
from es_mpi.problems.templates import Examples, Template

STDOUT, STDERR = "stdout.txt", "stderr.txt"
MAX_BYTES, MAX_FILES = 2**28, 10_000
KEPT_FROM = "/./"
"""In a template's path, as in rsync's, what follows this is its path in the call's folder."""


def destination(template: str) -> PurePath:
    return PurePath(template.rpartition(KEPT_FROM)[2] if KEPT_FROM in template else PurePath(template).name)


class _File(NamedTuple):
    content: Template | bytes
    mode: int


def _walk(source: Path, name: PurePath) -> Iterator[tuple[Path, PurePath]]:
    yield source, name
    if source.is_dir():
        for each in sorted(source.iterdir()):
            yield from _walk(each, name / each.name)


def _content(path: Path, examples: Examples) -> Template | bytes:
    data = path.read_bytes()
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"problem.templates: {path} is UTF-16. Save it as UTF-8")
    if b"\0" in data:  # binary data, in which braces mean nothing
        return data
    return Template(data.decode(errors="surrogateescape"), examples, str(path))


class Inputs:
    """They are read once, so an edit does not change a run under way."""

    def __init__(self, templates: Sequence[str], result: str, examples: Examples) -> None:
        self._files: dict[PurePath, _File] = {}
        self._folders: set[PurePath] = set()
        self._sources: dict[PurePath, Path] = {}
        self._size = 0
        for template in templates:
            top = destination(template)
            if not top.name or ".." in top.parts:
                raise InputError(f"problem.templates: name the files and folders within {Path(template)}")
            try:
                for source, name in _walk(Path(template), top):
                    # What a run by hand has left in a folder must not pass for a call's result.
                    if name == top or name != PurePath(result):
                        self._add(source, name, examples)
            except OSError as error:
                raise InputError(
                    f"problem.templates: cannot read {error.filename}: {error.strerror}"
                ) from None
        texts = [each.content for each in self._files.values() if isinstance(each.content, Template)]
        self.names = {name for text in texts for name in text.names}

    def _add(self, source: Path, name: PurePath, examples: Examples) -> None:
        if self._sources.setdefault(name, source) != source or str(name) in (STDOUT, STDERR):
            raise InputError(f"problem.templates: {source}: a call's folder has another file of that name")
        status = source.stat()
        self._size += status.st_size
        if self._size > MAX_BYTES or len(self._sources) > MAX_FILES:
            raise InputError(
                f"problem.templates: with {source}, they are over {MAX_BYTES >> 20} MB or {MAX_FILES:,} "
                "files, too much to copy for every call. Give the program large files by absolute path"
            )
        if stat.S_ISDIR(status.st_mode):
            self._folders.add(name)
        elif stat.S_ISREG(status.st_mode):
            self._folders.add(name.parent)
            self._files[name] = _File(_content(source, examples), status.st_mode & 0o777 | 0o600)
        else:
            raise InputError(f"problem.templates: {source} is neither a file nor a folder")

    def make_executable(self, word: str) -> bool:
        """Whether the word names one of them."""
        if own := self._files.get(PurePath(word)):
            self._files[PurePath(word)] = own._replace(mode=own.mode | stat.S_IXUSR)
        return bool(own)

    def write(self, values: Mapping[str, Any], folder: Path) -> None:
        for name in {PurePath(), *self._folders}:
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name, (content, mode) in self._files.items():
            if isinstance(content, Template):
                content = content.fill(values).encode(errors="surrogateescape")
            (folder / name).write_bytes(content)
            (folder / name).chmod(mode)
