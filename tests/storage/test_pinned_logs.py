"""Logs of releases 0.2.0 and 0.3.0, for every method and kind of problem or policy, keep their bits.

Adam, SNES, PGPE, the schedules and the two simulators call libm. glibc has one version of those functions for
CPUs with FMA and one for the rest, and these runs give the same bits under both. To check that again, set
GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2,-FMA. Another libm or architecture may round them otherwise.
"""

import json
import tarfile
from importlib.metadata import version

import numpy as np
import pytest

import es_mpi
from tests.fixtures.pinned.write_format_2 import FIND_CODE, RUNS
from tests.fixtures.pinned.write_logs import END, PAUSE, outcome
from tests.support import FIXTURES, read

REACHED = json.loads((FIXTURES / "pinned/format_1.json").read_text())
REACHED_2 = json.loads((FIXTURES / "pinned/format_2.json").read_text())


@pytest.mark.parametrize("name", REACHED)
def test_a_released_log_verifies_and_resumes_to_the_bits_of_its_release(name):
    with tarfile.open(FIXTURES / "pinned/format_1.tar.xz") as logs:
        logs.extract(f"{name}/run.h5", filter="data")
    paused = es_mpi.load(name)
    assert (paused.generations, paused.log.attributes["format_version"]) == (PAUSE, 1)
    paused.replay.verify()

    es_mpi.train(f"{name}/run.h5", name, {"stop.generations": END}).replay.verify()

    if "mujoco" in name and f"mujoco {version('mujoco')}," not in paused.log.launches[0]["versions"]:
        # MuJoCo's releases differ in their last bits.
        assert outcome(name)["rewards"] == pytest.approx(REACHED[name]["rewards"], rel=1e-4)
    else:
        assert outcome(name) == REACHED[name]


@pytest.mark.parametrize("name", RUNS)
def test_a_log_of_format_2_verifies_and_resumes(name):
    pause, end, settings = RUNS[name]
    with tarfile.open(FIXTURES / "pinned/format_2.tar.xz") as logs:
        logs.extract(f"{name}/run.h5", filter="data")
    paused = es_mpi.load(name)
    assert (paused.generations, paused.log.attributes["format_version"]) == (pause, 2)
    assert read(name, "samples/failed").any() == (name == "command")
    paused.replay.verify()

    resumed = es_mpi.train(f"{name}/run.h5", name, FIND_CODE | {"stop.generations": end})
    resumed.replay.verify()

    reached, expected = outcome(name, pause), REACHED_2[name]
    if settings.get("problem.engine") == "simd":  # an upgrade may round otherwise, and draw other starts
        assert (resumed.generations, resumed.log.launches[-1]["engine"]) == (end, "simd")
        assert np.median(reached["rewards"]) == pytest.approx(np.median(expected["rewards"]), rel=0.1)
    else:
        np.testing.assert_equal(reached, expected)
