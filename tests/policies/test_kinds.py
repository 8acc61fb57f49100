"""Each kind of network against its formula, written in plain numpy."""

import sys

import numpy as np
import pytest
from gymnasium import spaces
from numpy.lib.stride_tricks import sliding_window_view

from es_mpi.core import InputError
from es_mpi.policies.policy import REFERENCE, Architecture, Policy
from tests.support import ROOT, execute

OUTPUTS = spaces.Box(-np.inf, np.inf, (3,), np.float64)
FORMULAS = {"tanh": np.tanh, "relu": lambda x: np.maximum(x, 0), "softsign": lambda x: x / (1 + abs(x))}


def random_policy(kind, shape, hidden, bias=True, reference=None, activation=None):
    architecture = Architecture(
        spaces.Box(0, 255, shape, np.uint8),
        OUTPUTS,
        kind=kind,
        hidden=hidden,
        bias=bias,
        activation=activation,
        bins=0,
        normalize=reference is not None,
        constants={REFERENCE: reference},
    )
    params = np.random.default_rng(0).normal(0, 0.3, architecture.network.dim)
    return Policy(architecture, params, np.zeros((2, 0)))


def taker(params):
    """Hands out the parameters, first to last."""
    rest = iter(params)
    return lambda *shape: np.fromiter(rest, float, np.prod(shape)).reshape(shape)


@pytest.mark.parametrize("activation", FORMULAS)
def test_an_mlp_applies_its_activation_to_the_hidden_layers_and_passes_nan_on(activation):
    policy = random_policy("mlp", (4,), [9, 2], activation=activation)
    take, activate = taker(policy.params), FORMULAS[activation]
    x = observations = np.random.default_rng(1).normal(0, 3, (20, 4))
    for fan_in, width in ((4, 9), (9, 2)):
        x = activate(x @ take(fan_in, width) + take(width))
    np.testing.assert_allclose(list(map(policy, observations)), x @ take(2, 3) + take(3), atol=1e-12)
    policy(np.full(4, np.nan))
    assert not policy.finite


@pytest.mark.parametrize(("hidden", "bias", "activation"), [([5], True, "tanh"), ([2, 7], False, "relu")])
def test_a_recurrent_policy_keeps_its_state_until_it_is_reset(hidden, bias, activation):
    policy = random_policy("recurrent", (4,), hidden, bias, activation=activation)
    take, fan_ins = taker(policy.params), [4, *hidden]
    layers = [(take(m, n), take(n, n), take(n) if bias else 0) for m, n in zip(fan_ins, hidden, strict=False)]
    weights, last_bias = take(hidden[-1], 3), take(3) if bias else 0
    for episode in np.random.default_rng(1).normal(size=(2, 6, 4)):
        policy.reset()
        states = [np.zeros(width) for width in hidden]
        for observation in episode:
            x = observation
            for k, (inward, recurrent, offset) in enumerate(layers):
                x = states[k] = FORMULAS[activation](x @ inward + states[k] @ recurrent + offset)
            np.testing.assert_allclose(policy(observation), x @ weights + last_bias, atol=1e-12)


def convolve(images, weights, stride):
    windows = sliding_window_view(images, weights.shape[:2], axis=(1, 2))[:, ::stride, ::stride]
    return np.einsum("nijcpq,pqcf->nijf", windows, weights, optimize=True)


def batch_normalized(params, images, filters, hidden, bias, normalized):
    """The outputs for the first image. The others are the reference frames."""
    take, x = taker(params), images.astype(float)

    def activate(sums):
        reference = sums[1:].reshape(-1, sums.shape[-1])
        if normalized:
            sums = (sums - reference.mean(axis=0)) / np.sqrt(reference.var(axis=0) + 1e-3)
        return np.maximum(0, sums * take(sums.shape[-1]) + (take(sums.shape[-1]) if bias else 0))

    for units, size, stride in filters:
        x = activate(convolve(x, take(*np.minimum(size, x.shape[1:3]), x.shape[3], units), stride))
    x = x.reshape(len(x), -1)
    for units in hidden:
        x = activate(x @ take(x.shape[1], units))
    return x[0] @ take(x.shape[1], 3) + (take(3) if bias else 0)


SALIMANS, SMALL = [(16, 8, 4), (32, 4, 2)], [(16, 3, 1), (32, 3, 2)]


@pytest.mark.parametrize(
    ("shape", "channels_last", "filters", "hidden", "bias", "normalized"),
    [
        ((4, 84, 84), lambda x: x.transpose(0, 2, 3, 1), SALIMANS, [256], True, True),
        ((37, 50, 3), lambda x: x, SALIMANS, [9, 5], False, True),
        ((10, 9), lambda x: x[..., None], SMALL, [], True, True),
        ((2, 8, 8, 3), lambda x: np.concatenate([x[:, 0], x[:, 1]], axis=3), SMALL, [7], True, False),
        ((4, 2), lambda x: x[..., None], SMALL, [7], True, True),
    ],
    ids=["atari", "rgb", "grey", "stacked-rgb", "tiny"],
)
def test_a_conv_policy_normalizes_by_its_reference_frames(
    shape, channels_last, filters, hidden, bias, normalized
):
    images = np.random.default_rng(2).integers(0, 256, (7, *shape), np.uint8)
    policy = random_policy("conv", shape, hidden, bias, images[1:] if normalized else None)
    expected = batch_normalized(policy.params, channels_last(images), filters, hidden, bias, normalized)
    policy(images[3])  # an earlier observation leaves no trace
    np.testing.assert_allclose(policy(images[0]), expected, rtol=1e-9)

    arrays = policy.architecture.network.unpack(policy.params)
    before, height, width, after = arrays["image_shape"]
    x = (
        images[0]
        .reshape(arrays["image_shape"])
        .transpose(1, 2, 0, 3)
        .reshape(1, height, width, before * after)
    )
    for k in range(2 + len(hidden)):
        weights = arrays[f"weights_{k}"]
        sums = convolve(x, weights, arrays[f"stride_{k}"]) if k < 2 else x.ravel() @ weights
        x = np.maximum(0, sums * arrays[f"gain_{k}"] + arrays[f"shift_{k}"])
    exported = x.ravel() @ arrays[f"weights_{k + 1}"] + arrays[f"bias_{k + 1}"]
    np.testing.assert_allclose(exported, expected, rtol=1e-9)


@pytest.mark.parametrize("shape", [(4, 84, 84), (9, 12, 3)])
def test_what_a_conv_policy_saw_before_changes_no_bit(shape):
    random = np.random.default_rng(3)
    images = random.integers(0, 256, (4, *shape), np.uint8)
    veteran, fresh = (random_policy("conv", shape, [40, 5], reference=images[1:]) for _ in range(2))
    image, actions = images[0], set()
    for pixels in [0, *[1] * 30, 2, 5, 0, 100, 5000]:
        image.flat[random.integers(image.size, size=pixels)] = random.integers(256, size=pixels)
        fresh.reset()
        actions.add(action := veteran(image).tobytes())
        assert action == fresh(image).tobytes()
    assert len(actions) > 20


def conv_bits():
    images = np.random.default_rng(2).integers(0, 256, (7, 4, 40, 40), np.uint8)
    return random_policy("conv", (4, 40, 40), [20], reference=images[1:])(images[0]).tobytes().hex()


@pytest.mark.slow
def test_a_conv_policy_has_the_same_bits_without_wide_vectors(tmp_path):
    script = "from tests.policies.test_kinds import conv_bits; print(conv_bits())"
    narrow = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert execute([sys.executable, "-c", script], env=narrow, cwd=ROOT).stdout.strip() == conv_bits()


def test_a_pixel_that_is_not_finite_fails_a_conv_policy():
    policy = random_policy("conv", (8, 8), [4])
    policy(np.where(np.eye(8), np.nan, 1.0))
    assert not policy.finite


def test_conv_refuses_what_is_no_image_and_frames_of_another_size():
    with pytest.raises(InputError, match="needs images"):
        random_policy("conv", (128,), [4])
    with pytest.raises(InputError, match="reference frames"):
        random_policy("conv", (8, 8), [4], reference=np.zeros((5, 4, 4)))
