"""Has every worker of a launch run the same code, though its files be edited meanwhile."""

import pickle
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import IO

_INSTALLED = tuple(f"{folder}/" for folder in (sys.prefix, sys.base_prefix, Path(__file__).parents[1]))


def keep_sources(store: IO[bytes]) -> None:
    """For the rest of this process, the user's modules come from `store`, where the first worker to import
    each has put it. Libraries are imported as usual."""
    sources: dict[str, bytes] = {}
    store.seek(0)
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            sources.update(pickle.load(store))
    from_disk = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        if self.path.startswith(_INSTALLED) or "site-packages" in self.path:
            return from_disk(self, fullname)
        if self.path not in sources:
            sources[self.path] = self.get_data(self.path)
            store.write(pickle.dumps({self.path: sources[self.path]}))
        return self.source_to_code(sources[self.path], self.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
