import re
from pathlib import Path

import pytest

from es_mpi.config.resolve import resolve
from es_mpi.runs import checking
from tests.fixtures import cranes
from tests.support import ROOT, cli


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(checking, "SECONDS", 0.01)


def test_it_gives_the_engine_every_reason_against_a_faster_one_and_the_speed():
    first, *reasons, defaults, speed = checking.report(resolve(f"{cranes.__name__}:ReadsAClock", {}))
    assert "search.group=8" in defaults.split()
    assert "compiled engine" in first
    assert [("xanchor" in each, "clock" in each) for each in reasons] == [(True, False), (False, True)]
    assert all(each.startswith("not simd: ") for each in reasons)
    assert re.fullmatch(r"[\d,]+ steps a second on one core, in episodes of 80 steps", speed)


def test_a_task_that_cannot_be_traced_is_also_told_what_its_model_lacks():
    text = Path(cranes.__file__).with_name("crane.xml").read_text()
    Path("sticky.xml").write_text(text.replace('<geom name="tip"', '<geom name="tip" adhesion="1"'))
    config = resolve(f"{cranes.__name__}:LateCount", {"problem.kwargs.xml_file": "sticky.xml"})
    lines = "\n".join(checking.report(config))
    assert "not simd: the geom tip has adhesion" in lines
    assert "not compiled: self.count carries over" in lines


def test_a_function_is_timed_in_calls():
    assert list(checking.report(resolve("sphere", {})))[-1].endswith("calls a second on one core")


@pytest.mark.slow
def test_the_command_writes_nothing_and_refuses_an_engine_that_is_not_possible():
    assert "simd engine" in cli("check", "CartPole-v1").stdout
    result = cli(
        "check", f"{cranes.__file__}:ReadsAClock", f"problem.path=['{ROOT}']", "problem.engine=simd", status=2
    )
    assert result.stderr.count("not simd: ") == 2
    assert not list(Path().iterdir())
