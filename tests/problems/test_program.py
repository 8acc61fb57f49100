from pathlib import Path

import pytest

from es_mpi.problems.output import OutputError
from es_mpi.problems.program import Program


def test_output_on_a_full_disk_is_not_trusted():
    program, folder = Program(["echo", "{x}"], {"x": [0.5]}), Path("call")
    program.prepare({"x": 0.5}, folder)
    (folder / "stdout.txt").write_text("0.5\n")
    assert program.read(folder, None).result == 0.5
    Path("call.room").symlink_to("/dev/full")
    with pytest.raises(OutputError, match="cut short: No space left"):
        program.read(folder, None)
