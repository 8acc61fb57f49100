"""The limits that SLURM and containers set. That of each enclosing group holds too."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

OWN, ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _folders(controller: str) -> Iterator[tuple[Path, bool]]:
    """Each with whether it is of version 2. A container may lack some, and "max" is no number."""
    for line in OWN.read_text().splitlines() if OWN.exists() else ():
        _, names, own = line.split(":", 2)
        if not names or controller in names.split(","):
            for group in (Path(own), *Path(own).parents):
                yield ROOT / (names and controller) / group.relative_to("/"), not names


def free_memory() -> Iterator[int]:
    """In bytes: each limit, less the use that cannot be reclaimed."""
    for folder, unified in _folders("memory"):
        limit = folder / ("memory.max" if unified else "memory.limit_in_bytes")
        kinds = ("anon", "shmem") if unified else ("total_rss", "total_shmem")
        with suppress(OSError, ValueError):
            used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            yield int(limit.read_text()) - sum(int(used.get(kind, 0)) for kind in kinds)


def cpu_quotas() -> Iterator[float]:
    """In cores."""
    for folder, unified in _folders("cpu"):
        names = ["cpu.max"] if unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            if quota > 0:
                yield quota / period
