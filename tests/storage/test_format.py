"""The format: logs once written stay usable, and its page in the manual is whole."""

import re
import shutil

import h5py
import numpy as np
import pytest

import es_mpi
from es_mpi.storage import schema
from tests.support import FIXTURES, ROOT, datasets, read

# Written by release 0.1.0, and never to be rewritten: ten generations of `accelerated` on rosenbrock.
FORMAT_1 = FIXTURES / "format_1"
PAGE = (ROOT / "docs/log-format.md").read_text(encoding="utf-8")


def test_a_log_of_format_1_opens_and_replays():
    run = es_mpi.load(FORMAT_1)
    assert run.history["steps"].tolist() == list(range(8, 81, 8))
    run.replay.verify()
    best = int(read(FORMAT_1, "best_on_schedule/generation"))
    assert 0 < best < 10
    assert np.array_equal(run.params(best), read(FORMAT_1, "best_on_schedule/params"))


def test_a_log_of_format_1_resumes_as_if_it_had_never_ended():
    shutil.copytree(FORMAT_1, "resumed")
    for folder in ("resumed", "fresh"):
        es_mpi.train(FORMAT_1 / "run.h5", folder, {"stop.generations": 14}).replay.verify()
    assert len(es_mpi.load("resumed").log.launches) == 2
    assert np.array_equal(read("resumed", "samples/reward")[:10], read(FORMAT_1, "samples/reward"))
    assert read("resumed", "evaluations/generation").tolist() == [0, 4, 8, 10, 12, 14]
    # Not the same bits: the log may come from another kind of CPU.
    np.testing.assert_allclose(read("resumed", "params"), read("fresh", "params"), rtol=1e-9)


def test_the_manual_gives_every_dataset_with_its_axes_and_unit():
    rows = re.findall(r"^\| `/(.+?)` \|(.*?)\|(.*?)\|(.+)\|$", PAGE, re.MULTILINE)
    documented = {path: (axes.strip(), unit.strip()) for path, axes, unit, _ in rows}
    assert documented == {path: (" × ".join(each.axes), each.unit) for path, each in schema.FIELDS.items()}


def test_a_real_log_has_the_documented_axes_and_attributes():
    es_mpi.train(
        "CartPole-v1", "out", {"stop.generations": 2, "search.method": "openai-es", "eval.episodes": 1}
    )
    with h5py.File("out/run.h5", "r") as file:
        for path in datasets("out"):
            field = schema.field(path)
            axes = tuple(axis.label for axis in file[path].dims)
            assert axes == field.axes or field is schema.FIELDS["memory/*"]
            assert file[path].attrs["unit"] == field.unit
        attributes = {*file.attrs, *file["launches/0"].attrs}
    assert attributes <= set(re.findall(r"`(\w+)`", PAGE))


@pytest.mark.parametrize("path", ["generations/update_norm", "generations/steps", "evaluations/mean"])
def test_a_log_with_a_short_column_is_not_resumed(path):
    shutil.copytree(FORMAT_1, "out")
    with h5py.File("out/run.h5", "r+") as file:
        file[path].resize(2, axis=0)
    with pytest.raises(es_mpi.InputError, match="damaged"):
        es_mpi.train(FORMAT_1 / "run.h5", "out", {"stop.generations": 14})
