from pathlib import Path

import pytest

import es_mpi
from es_mpi.parallel import cgroups

V2 = ("0::/job/step", "job/memory.max", "anon {used}\nfile 900000000\nshmem 0")
V1 = (
    "5:cpu:/\n4:memory:/job/step",
    "memory/job/memory.limit_in_bytes",
    "total_rss {used}\ntotal_cache 900000000",
)


@pytest.mark.parametrize(("own", "limit", "stat"), [V2, V1])
def test_a_run_must_fit_in_what_the_jobs_cgroup_has_left(monkeypatch, own, limit, stat):
    monkeypatch.setattr(cgroups, "OWN", Path("cgroup"))
    monkeypatch.setattr(cgroups, "ROOT", Path())
    Path("cgroup").write_text(own)
    Path(limit).with_name("step").mkdir(parents=True)
    Path(limit).write_text("1000000000\n")
    settings = {"problem.dim": 10, "search.method": "ars", "stop.generations": 1}

    Path(limit).with_name("memory.stat").write_text(stat.format(used=999_000_000))
    with pytest.raises(es_mpi.InputError, match="within the job's limit"):
        es_mpi.train("sphere", "out", settings)
    Path(limit).with_name("memory.stat").write_text(stat.format(used=100_000_000))
    assert es_mpi.train("sphere", "out", settings).generations == 1


@pytest.mark.parametrize("source", ["sphere", "CartPole-v1"])
def test_a_trillion_episodes_per_sample_are_refused(source):
    with pytest.raises(es_mpi.InputError, match=r"problem\.episodes is too large"):
        es_mpi.train(source, "out", {"problem.episodes": 1e12})
    assert not Path("out").exists()
