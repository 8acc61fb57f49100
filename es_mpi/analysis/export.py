"""A run for other programs: its policy, and its history for a spreadsheet or TensorBoard."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from es_mpi.analysis.outputs import needing, writing
from es_mpi.analysis.portable import portable
from es_mpi.analysis.to_c import c_header
from es_mpi.api.loading import Run
from es_mpi.core import InputError, metrics
from es_mpi.policies.own import STATE_DICT

_AROUND_THE_NETWORK = ("observation_mean", "observation_scale", "action_table")


def policy_arrays(run: Run, which: str | int) -> dict[str, Any]:
    """Numbers and strings only, so that they load without pickles."""
    snapshot = run.snapshot(which)
    arrays = {
        "params": snapshot.params,
        "moments": snapshot.moments,
        "generation": snapshot.generation,
        "config": run.log.config,
        "spaces": run.log.attributes["spaces"],
        **{f"constant_{name}": array for name, array in run.log.constants().items()},
    }
    if run.config.problem.env is None:
        return arrays
    policy = run.policy(which)
    architecture, inputs = policy.architecture, policy.architecture.inputs
    mean, scale = policy.normalizer if architecture.normalized else (np.zeros(inputs), np.ones(inputs))
    return {
        **architecture.network.unpack(policy.params),
        "observation_mean": mean,
        "observation_scale": scale,
        "action_table": architecture.actions.table,
        **({"activation": activation} if (activation := run.config.policy.activation) else {}),
        **arrays,
    }


def _save_for_pytorch(arrays: dict[str, Any], data: io.BytesIO) -> None:
    """Tensors in plain dicts, which `torch.load` reads with `weights_only`."""
    state = {key.removeprefix(STATE_DICT): each for key, each in arrays.items() if key.startswith(STATE_DICT)}
    if not state:
        raise InputError("the run's policy is not a PyTorch module. Export it as FILE.npz")
    import torch

    around = {name: torch.tensor(arrays[name]) for name in _AROUND_THE_NETWORK}
    torch.save({"state_dict": {key: torch.tensor(each) for key, each in state.items()}, **around}, data)


def _policy_file(run: Run, which: str | int, path: Path) -> bytes:
    data = io.BytesIO()  # given a name, numpy would add a suffix of its own
    match path.suffix.lower():
        case ".onnx":
            from es_mpi.analysis.to_onnx import onnx_model

            return onnx_model(portable(run, which))
        case ".h":
            return c_header(portable(run, which), path.stem)
        case ".npz":
            np.savez_compressed(data, **policy_arrays(run, which))
        case _:
            _save_for_pytorch(policy_arrays(run, which), data)
    return data.getvalue()


def write_policy(run: Run, which: str | int, path: Path) -> None:
    data = _policy_file(run, which, path)
    with writing(path):
        path.write_bytes(data)


def _cell(value: Any) -> Any:
    """Every digit is kept, NaN is empty, and a spreadsheet takes no text for a formula."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    if isinstance(value, list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return "" if isinstance(value, float) and math.isnan(value) else value


def write_rows(headings: Iterable[str], rows: Iterable[Iterable[Any]], path: Path) -> None:
    with writing(path), path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in chain([headings], rows))


def write_columns(columns: Mapping[str, Iterable[Any]], path: Path) -> None:
    write_rows(columns, zip(*columns.values(), strict=True), path)


def write_samples(run: Run, path: Path) -> None:
    """A generation at a time, so that memory does not grow with the run."""
    blocks = run.sample_blocks()
    first = next(blocks)
    rows = (
        row
        for block in chain([first], blocks)
        for row in zip(*(c.tolist() for c in block.values()), strict=True)
    )
    write_rows(first, rows, path)


def _tag(column: str) -> str:
    family, _, rest = column.partition("_")
    return {"reward": f"samples/{column}", "seconds": f"time/{rest or 'total'}"}.get(
        family, f"search/{column}"
    )


def tensorboard_writer() -> Any:
    with needing("tensorboard"):
        from tensorboardX import SummaryWriter
    return SummaryWriter


def write_tensorboard(run: Run, folder: Path) -> None:
    """Against training steps. TensorBoard drops what an earlier export wrote in the same folder."""
    log, history = run.log, run.history
    began = datetime.fromisoformat(log.launches[0]["started"]).timestamp()
    steps, clock = (
        np.append(0, history["steps"]).tolist(),
        (began + np.append(0, history["seconds"])).tolist(),
    )
    evaluations = {generation: row for row, generation in enumerate(log.evaluated.tolist())}
    columns = {
        _tag(name): column for name, column in history.items() if not name.startswith(("steps", "eval_"))
    }
    measured = {f"evaluation/{name}": means for name, means in metrics.means(run.metrics).items()}
    with (
        writing(folder),
        tensorboard_writer()(str(folder.absolute()), purge_step=0, max_queue=1000) as writer,
    ):
        for generation, (step, time) in enumerate(zip(steps, clock, strict=True)):
            if (row := evaluations.get(generation)) is not None:
                for tag, means in {"evaluation/mean": log.scores, **measured}.items():
                    writer.add_scalar(tag, float(means[row]), step, time)
            for tag, column in columns.items() if generation else ():
                writer.add_scalar(tag, float(column[generation - 1]), step, time)
