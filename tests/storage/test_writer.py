import io
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import es_mpi
from es_mpi.core import RunError
from es_mpi.storage import schema
from es_mpi.storage import writer as writing
from es_mpi.storage.patched import PatchedFile
from es_mpi.storage.writer import LogWriter
from tests.support import datasets, read


@given(st.binary(max_size=40), st.lists(st.tuples(st.integers(0, 60), st.binary(min_size=1, max_size=20))))
def test_a_patched_file_acts_as_a_copy_and_leaves_its_base(original, writes):
    base, copy, saved = io.BytesIO(original), io.BytesIO(original), io.BytesIO()
    patched = PatchedFile(base)
    for offset, data in writes:
        for file in (copy, patched):
            file.seek(offset)
            file.write(data)
            file.seek(offset // 2)
        assert patched.read(30) == copy.read(30)
    patched.save(saved)
    assert (saved.getvalue(), base.getvalue()) == (copy.getvalue(), original)


def save_rows(writer, *values):
    for value in values:
        writer.declare({"generations/steps": 0})
        writer.append({"generations/steps": value})
        writer.put({"params": np.full(100, value)})
        writer.label("launches/0", {"status": "running", "seconds": 1.0 * value})
        writer.save()


def test_a_reader_keeps_its_view_and_never_blocks_the_writer():
    writer = LogWriter(Path("run.h5"))
    save_rows(writer, 1)
    with h5py.File("run.h5", "r") as reader:
        save_rows(writer, 2)
        assert reader["generations/steps"][()].tolist() == [1]
    assert read(".", "generations/steps").tolist() == [1, 2]


def test_saving_again_and_again_wastes_no_space():
    writer = LogWriter(Path("run.h5"))
    save_rows(writer, 0)
    size = Path("run.h5").stat().st_size
    save_rows(writer, *range(100))
    assert Path("run.h5").stat().st_size == size


def test_a_log_deleted_during_the_run_comes_back_whole():
    writer = LogWriter(Path("run.h5"))
    save_rows(writer, 1)
    Path("run.h5").unlink()
    save_rows(writer, 2)
    assert read(".", "generations/steps").tolist() == [1, 2]


def test_a_failed_save_keeps_the_last_log_and_the_new_rows(monkeypatch):
    monkeypatch.setattr(writing, "PATIENCE_SECONDS", 0)
    writer = LogWriter(Path("run.h5"))
    save_rows(writer, 1)
    Path(".run.h5.tmp").mkdir()
    with pytest.raises(RunError, match="cannot write"):
        save_rows(writer, 2)
    assert read(".", "generations/steps").tolist() == [1]
    Path(".run.h5.tmp").rmdir()
    writer.save()
    assert read(".", "generations/steps").tolist() == [1, 2]


def test_a_save_waits_for_a_disk_that_fails_for_a_moment():
    writer = LogWriter(Path("run.h5"))
    save_rows(writer, 1)
    Path(".run.h5.tmp").mkdir()
    threading.Timer(0.2, Path(".run.h5.tmp").rmdir).start()
    save_rows(writer, 2)
    assert read(".", "generations/steps").tolist() == [1, 2]


def test_a_dataset_that_begins_late_holds_its_fill_in_the_earlier_rows(monkeypatch):
    monkeypatch.setitem(
        schema.FIELDS, "generations/late", schema.Field(("generation",), "", "Late.", fill=-1)
    )
    writer = LogWriter(Path("run.h5"))
    save_rows(writer, 1, 2)
    writer.append({"generations/steps": 3})
    writer.append({"generations/late": 40, "generations/steps": 4})
    writer.save()
    assert read(".", "generations/late").tolist() == [-1, -1, -1, 40]


def test_the_log_has_the_promised_shapes_and_labels():
    small = {"stop.generations": 5, "eval.every": 2, "eval.episodes": 3, "search.directions": 6}
    es_mpi.train("CartPole-v1", "out", small)
    found = datasets("out")
    expected = {
        "params": (8,),
        "generations/steps": (5,),
        "generations/seconds": (5,),
        "generations/reward_mean": (5,),
        "samples/seed_index": (5, 6),
        "samples/reward": (5, 6, 2),
        "evaluations/reward": (4, 3),
    }
    assert {path: found[path].shape for path in expected} == expected
    assert found["evaluations/generation"].tolist() == [0, 2, 4, 5]
    # CartPole pays 1 a step, and evaluation's steps are counted apart.
    assert found["generations/steps"].tolist() == found["samples/reward"].sum(axis=(1, 2)).cumsum().tolist()
    np.testing.assert_allclose(found["generations/reward_mean"], found["samples/reward"].mean(axis=(1, 2)))
    with h5py.File("out/run.h5", "r") as file:
        assert file.attrs["format_version"] == 3
        for path in found:
            assert file[path].attrs["description"]
            assert all(axis.label for axis in file[path].dims)
