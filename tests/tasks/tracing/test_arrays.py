"""Each piece of code is run twice: by Python and numpy on numbers, and traced."""

import math
import random
import warnings

import mujoco
import numpy as np
import pytest

from es_mpi.tasks.tracing.arrays import lift, objects, scalar, traced
from es_mpi.tasks.tracing.branches import RAISES, CannotTrace, explore
from es_mpi.tasks.tracing.libraries import BUILTINS, Library
from tests.simd.helpers import in_lanes

INPUTS = np.random.default_rng(0).uniform(-1, 1, (24, 6))
INPUTS[-3:] = [[0, 0.5, -0.5, 1, -1, 0.25], [0.5, 0, 0, -0.25, 0.5, 1], [-1, -1, 0.75, 0, 0, -0.5]]
PRELUDE = "t = float(x[0]); n = int(5 * x[1]); k = (4 * x).astype(int); b = x > 0\n"
"""Python's own float and int; and arrays of integers and of truths."""
TRACED = [
    "x[1:4] * 2 - x[::2] / 3 + x[-1], x[[4, 0]], x[np.eye(6)[1] > 0], x.reshape(2, 3).T, x[None, ..., 2]",
    "x.reshape(2, 3) @ np.arange(3.0) + np.eye(2) @ x[:2] + x[:3] @ x[3:] + np.dot(x, x) + x.dot(x), b @ b",
    "k @ b",
    "np.einsum('ij,j->i', x.reshape(2, 3), x[:3]), np.inner(x, k), np.trace(np.outer(x, x))",
    "np.concatenate([x[2:], [np.sin(15 * x[0]), 4], np.zeros(2)]), np.concatenate([b, k])",
    "np.concatenate([b, b])",
    "np.hstack([x[0], x[1:3], 1.0]), np.stack([x, x]).T, np.append(x, x[0]), np.r_[x[:2], x[3]]",
    "np.vstack([x, k])",
    "np.sum(x**2), sum(x), x.sum(), np.mean(x), x.reshape(2, 3).sum(axis=1), np.mean(b), b.sum(), sum(b)",
    "sum([t > 0, t > 0.5])",
    "np.prod(x), np.std(x), np.cumsum(x), x.var(ddof=1), np.ptp(x), np.median(x)",
    "np.average(x, weights=[1, 2, 3, 4, 5, 6])",
    "np.linalg.norm(x), np.linalg.norm(x.reshape(2, 3), axis=0), np.linalg.norm(x, 1)",
    "np.linalg.norm([x[0], 2])",
    "np.clip(x, -0.3, 0.5), x.clip(0), np.clip(np.array([x[0], 0.7]), 0, 0.5), np.clip(0.2, x[0], 1)",
    "np.clip(n, 0, 2)",
    "np.where(b, x, -2 * x), np.where((x[0] > 0) & ~(x[1] < 0.2) | (x[2] >= 0.5), 1, x[3])",
    "np.where(b, 1, 0), np.where(k, b, False)",
    "np.select([b, x < -0.5], [x, 2.0], -1), np.interp(x, [-0.5, 0, 0.7], [1, 3, -2])",
    "np.searchsorted([-0.5, 0, 0.5], x)",
    "x.max(), np.min(x), np.maximum(x, 0), np.minimum(0, x), x.argmax(), np.argmin(x.reshape(2, 3), axis=1)",
    "np.sort(x)",
    "np.argsort(x, kind='stable'), np.any(x > 0.8), (x > -0.8).all(), np.count_nonzero(k)",
    "np.isfinite(x).all()",
    "np.round(3 * x), np.round(x, 1), np.round(100 * x, -1), round(3 * t), round(x[1], 2), x % 0.3",
    "x // 0.3, divmod(t, 0.25)",
    "np.nan_to_num(np.sqrt(x)), np.nan_to_num(1 / x, posinf=7), np.isclose(x, 0.5), np.allclose(x, 0)",
    "np.isnan(np.log(x))",
    "(x[0] > 0) + (x[1] > 0), (t > 0) + (t > 0.5), (t > 0) + b[1], ~(t > 0), ~b, -(t > 0)",
    "(t > 0) & (t < 0.5), not t > 0",
    "k & 1, k | 2, k ^ n, ~k, k << 3, k >> 1, k // 3, k % 3, k % -3, n**2, 2 ** abs(n), n / 2, k * b",
    "np.sign(k)",
    "x.astype(np.float32) * 0.1, np.float32(t) + t, x.astype(np.float32) + x",
    "(200 * x).astype(int).astype(np.uint8) + 200",
    "np.cross(x[:3], x[3:]), np.cross([0, 0, 1], x[:3]), np.diff(x), np.roll(x, 2), np.roll(x, n)",
    "np.tile(x, 2), np.flip(x)",
    "np.array([x[0], x[1]], dtype=np.float32), np.asarray(x, float) * 2, np.exp([x[0], 1.0])",
    "np.array([[t, n], [1, 2]])",
    "np.zeros_like(b), np.full(3, t), np.full_like(k, 2.5), np.ones_like(x) * n, x.tolist(), len(x)",
    "np.shape(x)",
    "math.sin(x[0]), math.atan2(x[0], 2), math.exp(1), math.sqrt(abs(x[1])), np.float64(2) * x[0]",
    "math.floor(3 * t)",
    "math.hypot(*x[:3]), math.dist(x[:2], x[2:4]), math.log(2 + t, 3), math.copysign(2, t)",
    "math.fmod(5 * t, 2)",
    "min(t, 0.3), max(x), max(0.0, x[0], x[1]), any(b), all(x > -0.9), any(each > 0.8 for each in x)",
    "bool(n), abs(n)",
    "1.0 if x[0] > 0 else x[1], b[0] and b[1], b[0] or not b[2], bool(0 < x[0] < 0.5), isinstance(t, float)",
    "n in (1, 2)",
    "x[n], x[k % 6], x.reshape(3, 2)[n % 3], x.reshape(3, 2)[:, n % 2]",
    "np.arange(50.0).reshape(25, 2)[n + 9, ::-1]",
    "x.reshape(2, 3)[k[:2] % 2, k[2:4] % 3], np.take(x, n), (np.arange(12) % 3 == 0)[n], x[:3][b[:3]].sum()",
    "np.log1p(1e-12 * x) * 1e12, np.expm1(1e-12 * x) * 1e12, np.log1p(np.exp(300 * x))",
    "np.logaddexp(0, 900 * x)",
    "np.cos(np.pi * (k + 0.5)) > 0, np.sin(np.pi * k) > 0, 49.0 * k % 49 == 0, np.floor(0.49 * k / 0.49)",
    "0.1 * k + 0.2 == 0.3",
    "np.floor(np.log10(10.0 ** abs(k))), np.log2(2.0**k), x**-2, abs(x) ** 1.5, 2**x, x**3, x**k",
]
STATEMENTS = [
    "a = np.zeros(3); v = a; a += x[:3]; a[2:] *= 2; c = x[0]; d = c; c += 1; result = v, c, d",
    "e = np.array(x); e[0] = 7; f = x.copy(); f[1] += 1; g = np.asarray(x); g[2] = 0; result = e, f, x",
    "a = np.zeros(2); a[0], a[1] = b[:2]; c = np.zeros(2, int); c[:] = 3 * x[:2]; result = a[0] + a[1], c",
    "a = np.where(t > 0, 1.0, 2.0); c = a; a += 1; result = c",
    "a = x.copy(); a[b] = 0; c = x[:3].copy(); c[b[:3]] += x[3:][b[:3]]; result = a, c",
    "a = np.zeros((3, 2)); a[n % 3] = x[:2]; a[n % 2] += 1; a[:, n % 2][0] = 5; result = a",
    "a = np.ones((3, 2)); old = a[n % 3]; a[n % 3] = x[:2]; row = a[1]; row *= 2; result = old, a",
    "a = x.copy(); a[1:] = a[:-1]; np.clip(a, -0.2, 0.2, out=a); np.add(a, 2, out=a, where=b); result = a",
    "a = np.empty(6); np.copyto(a, x); a.reshape(2, 3)[0].fill(t); a.sort(); result = a",
    "q, r, m, p = x[:4].copy(), np.zeros(3), np.zeros(9), np.zeros(4); "
    "mujoco.mju_rotVecQuat(r, x[3:], q)\n"
    "mujoco.mju_quat2Mat(m, q); mujoco.mju_axisAngle2Quat(p, r, t); mujoco.mju_mulQuat(q, q, p)\n"
    "mujoco.mju_negQuat(p, q); result = r, m, p",
    "result = 0.0\nfor each in x:\n    if each > 0.5: break\n    elif each < 0: result -= each",
    "result = 1 / n, math.sqrt(t), x[3 * n], t**0.5",
]
UFUNCS = """
    absolute arccos arcsin arctan arctanh cbrt ceil cos cosh deg2rad exp exp2 expm1 fabs floor isfinite
    isinf isnan log log10 log1p log2 logical_not negative rad2deg reciprocal rint sign sin sinh sqrt
    square tan tanh trunc add arctan2 copysign divide floor_divide fmax fmin fmod greater heaviside
    hypot logaddexp logical_xor maximum minimum multiply not_equal power remainder subtract
"""


def _run(code, x, names):
    names |= {"x": x}
    exec(PRELUDE + code, names)
    return names["result"] if isinstance(names["result"], tuple) else (names["result"],)


def _trace(code, inputs=INPUTS):
    """For each row of inputs: whether Python would raise, then the results. With their types and shapes."""
    kinds = set()

    def once(values):
        libraries = {
            name: Library(module) for name, module in (("np", np), ("math", math), ("mujoco", mujoco))
        }
        results = list(map(lift, _run(code, traced(values), libraries | BUILTINS)))
        kinds.add(tuple((each.dtype, each.shape) for each in results))
        return dict(enumerate(x for each in results for x in objects(each.astype(float)).flat))

    def function(values):
        with np.errstate(all="ignore"):
            results = explore(lambda: once(values), [])
        return [results.pop(RAISES), *(results[k] for k in range(len(results)))]

    return in_lanes(function, inputs), kinds


def _assert_as_python(code, inputs=INPUTS):
    results, kinds = _trace(code, inputs)
    for row, (raises, *ours) in zip(inputs, results, strict=True):
        try:
            with warnings.catch_warnings(action="ignore"):
                theirs = list(
                    map(np.asarray, _run(code, row.copy(), {"np": np, "math": math, "mujoco": mujoco}))
                )
        except (ArithmeticError, ValueError, IndexError):
            theirs = None
        assert raises == (theirs is None or any(each.dtype == complex for each in theirs)), (code, row)
        if not raises:
            assert tuple((each.dtype, each.shape) for each in theirs) in kinds, code
            expected = np.concatenate(theirs, axis=None, dtype=float)
            np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-14, err_msg=f"{code} of {row}")


@pytest.mark.parametrize("code", [*(f"result = {each}" for each in TRACED), *STATEMENTS])
def test_traced_code_gives_pythons_values_types_and_errors(code):
    _assert_as_python(code)


@pytest.mark.parametrize("name", UFUNCS.split())
def test_a_ufunc_gives_numpys_values_on_special_numbers_too(name):
    special = [0, 1, -1, 0.5, -2.5, 3, 1e-9, 40, -700.5, np.inf, -np.inf, np.nan]
    special = [x for x in special if np.isfinite(x) or name not in ("arctan2", "hypot", "power")]
    inputs = np.array([[0, 0, a, b, 0, 0] for a in special for b in special], float)
    _assert_as_python(f"result = np.{name}(*x[2:{2 + getattr(np, name).nin}])", inputs)


_LEAVES = ["x", "k", "b", "t", "n", "x[2]", "k[3]", "b[4]", "(t > 0)", "(n < 1)", "2", "0.5", "True", "-3"]
_FORMS = [
    *(
        f"({{}} {sign} {{}})"
        for sign in ["+", "-", "*", "+", "-", "*", "/", "//", "%", "&", "|", "^", "<", ">=", "==", "!="]
    ),
    *("(-{})", "(~{})", "abs({})", "np.sum({})", "np.max({})", "np.mean({})", "np.any({})", "np.floor({})"),
    *("np.where({}, {}, {})", "np.minimum({}, {})", "np.clip({}, -1, {})", "np.array({})", "np.sign({})"),
    *("np.asarray({}).astype(int)", "np.logical_and({}, {})", "np.hstack([{}, {}])[-1]", "np.square({})"),
]


def _expression(generator, depth):
    if not depth or generator.random() < 0.15:
        return generator.choice(_LEAVES)
    form = generator.choice(_FORMS)
    return form.format(*(_expression(generator, depth - 1) for _ in range(form.count("{}"))))


def _is_sound(expression):
    """Whether numpy takes it, and gives numbers whose conversion to integers is defined."""
    try:
        with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
            results = [_run(f"result = {expression}", row.copy(), {"np": np})[0] for row in INPUTS[:8]]
    except Exception:
        return False
    return np.asarray(results[0]).dtype != np.float16


@pytest.mark.parametrize("seed", range(12))
def test_generated_expressions_give_numpys_values_and_types(seed):
    generator = random.Random(seed)
    expressions = list(filter(_is_sound, (_expression(generator, 4) for _ in range(80))))
    assert len(expressions) > 20
    _assert_as_python(f"result = {', '.join(expressions)}", INPUTS[:8])


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("np.linalg.inv(x[:4].reshape(2, 2))", "np.linalg.inv is not traced"),
        ("np.arcsinh(x)", "np.arcsinh of float64 is not traced"),
        ("np.sum(x, where=b)", "np.sum is not traced with these arguments"),
        ("np.add.at(x, [0], 1)", "np.add.at is not traced"),
        ("x.view(np.int64)", "view is not traced"),
        ("x.astype(np.float16)", "float16"),
        ("math.erf(t)", "math.erf is not traced"),
        ("np.random.normal()", "self.rng"),
        ("mujoco.mj_forward(None, None)", "mujoco.mj_forward is not traced"),
        ("x[:n]", "a slice's end"),
        ("f'{t:.2f}'", "text"),
        ("np.tile(x, 3)[np.arange(18) / 18 > np.tile(x, 3)]", "more than 128 ways"),
    ],
)
def test_what_is_not_listed_is_refused_by_name(expression, name):
    with pytest.raises(CannotTrace, match=name):
        _trace(f"result = {expression}")


def test_a_number_that_is_pythons_in_some_steps_only_adds_as_it_then_would():
    def function(values):
        flag = scalar(values[0] > 0, bool, in_python=values[1] > 0)
        return [explore(lambda: {0: objects(lift(flag + flag).astype(float)).item()}, [])[0]]

    assert in_lanes(function, [[1, 1], [1, -1], [-1, 1]])[:, 0].tolist() == [2, 1, 0]


@pytest.mark.parametrize("size", [3, 8, 17, 150])
def test_a_sum_in_float32_has_numpys_bits(size):
    code = (
        f"result = 0.1 * np.sum(np.square(np.outer(x, np.arange(1, 26)).ravel()[:{size}].astype(np.float32)))"
    )
    assert _trace(code)[0][:, 1].tolist() == [_run(code, row, {"np": np})[0] for row in INPUTS]
