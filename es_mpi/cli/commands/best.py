import json
import math
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from es_mpi.api.fits import Fit

MOST_CORRELATED = 12
"""The most parameters whose correlations are printed as a table."""


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nan(each) for name, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _correlations(fit: "Fit") -> list[str]:
    shown = [at for at, error in enumerate(fit.stderr) if math.isfinite(error)]
    lines = [f"± is the standard error, from {len(fit.residuals):,} residuals"] * bool(shown)
    if len(shown) > MOST_CORRELATED:
        return [*lines, "--json has the correlations"]
    width = max((len(fit.names[at]) for at in shown), default=0)
    for count, at in enumerate(shown if len(shown) > 1 else (), 1):
        cells = "".join(f"{fit.correlation[at, other]:8.3f}" for other in shown[:count])
        lines += ["correlations:"] * (count == 1) + [f"  {fit.names[at]:<{width}}{cells}"]
    return lines


@click.command("best")
@click.argument("folder", metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Print JSON. What is not known is null.")
def command(folder: str, as_json: bool) -> None:
    """Print a run's best point and its value, with every digit. A fit also gets error bars."""
    from es_mpi.analysis.wording import plural, printable
    from es_mpi.api.loading import load
    from es_mpi.api.points import by_name

    run = load(folder)
    best, fit, is_function = run.best, run.fit, run.config.problem.env is None
    if as_json:
        fields = best._asdict() | ({"outputs": run.outputs} if run.outputs else {})
        if fit:
            rows = [
                dict(zip(fit.names, row, strict=True))
                for row in (fit.stderr.tolist(), *fit.correlation.tolist())
            ]
            fields |= {"stderr": rows[0], "correlation": dict(zip(fit.names, rows[1:], strict=True))}
            fields["warnings"] = fit.warnings
        click.echo(json.dumps(_without_nan(fields)))
        return
    repeats = plural(best.repeats, "fresh call" if is_function else "fresh episode")
    if not best.error:
        figure = repr(best.value)
    elif not best.repeats:
        figure = f"{best.value:.6g} (not confirmed, so it may be luck)"
    elif math.isnan(best.error):
        figure = f"{best.value:.6g} (from {repeats})"
    else:
        figure = f"{best.value:.6g} ± {best.error:.2g} (mean and standard error of {repeats})"
    click.echo(
        f"{'value' if is_function else 'score'} {figure}, found after {plural(best.generation, 'generation')}"
    )
    if not is_function:
        click.echo(
            f"export --policy writes its {plural(len(best.parameters), 'parameter')}, and --json prints them"
        )
        return
    named = by_name(best.parameters)
    errors = dict(zip(fit.names, fit.stderr.tolist(), strict=True)) if fit else {}
    width = max(map(len, named | run.outputs))
    for name, value in named.items():
        error = f" ± {errors[name]:.3g}" if math.isfinite(errors.get(name, math.nan)) else ""
        click.echo(printable(f"  {name:<{width}} = {json.dumps(value, ensure_ascii=False)}{error}"))
    for line in ["there:"] * bool(run.outputs) + [f"  {k:<{width}} = {v!r}" for k, v in run.outputs.items()]:
        click.echo(printable(line))
    for line in _correlations(fit) + [f"warning: {each}" for each in fit.warnings] if fit else ():
        click.echo(printable(line))
