import sys
from pathlib import Path

import pytest

from es_mpi.simd.cache import cached, source_digest
from tests.support import execute, mpirun


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))


def test_an_entry_is_built_once_for_its_key():
    assert [cached(b"a", lambda: b"1"), cached(b"a", lambda: b"2"), cached(b"b", lambda: b"3")] == [
        b"1",
        b"1",
        b"3",
    ]


def test_a_damaged_entry_is_built_again():
    cached(b"key", lambda: b"first")
    (entry,) = (path for path in Path("cache/es-mpi").iterdir() if not path.suffix)
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cached(b"key", lambda: b"second") == b"second"


def test_a_folder_that_cannot_be_made_costs_only_the_cache():
    Path("cache").touch()
    assert cached(b"key", lambda: b"code") == b"code"


def test_one_rank_of_a_node_builds_and_the_others_wait():
    script = """
import os, time
from es_mpi.simd.cache import cached, source_digest
def build():
    open(f"built-{os.getpid()}", "w").close()
    time.sleep(1)
    return b"code"
assert cached(b"key", build) == b"code"
"""
    execute([*mpirun(3), sys.executable, "-c", script], env={"XDG_CACHE_HOME": str(Path("cache").resolve())})
    assert len(list(Path().glob("built-*"))) == 1


def test_the_digest_of_a_folder_covers_its_subfolders():
    Path("code/inner").mkdir(parents=True)
    Path("code/inner/stage.py").write_text("x = 1")
    before = source_digest(Path("code"))
    Path("code/inner/stage.py").write_text("x = 2")
    assert source_digest(Path("code")) != before
