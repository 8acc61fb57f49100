import re
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import assume, given
from hypothesis import strategies as st

import es_mpi
from es_mpi.config.resolve import resolve
from es_mpi.config.sources import parse_assignments
from es_mpi.core import InputError
from es_mpi.policies.mirror import reflection
from es_mpi.policies.policy import Architecture, Policy
from tests.support import ROOT

BRIEF = {"stop.generations": 1, "problem.horizon": 5, "eval.episodes": 1}
CART = {"policy.mirror": {"negate_inputs": [0, 1, 2, 3], "swap_outputs": [[0, 1]]}}


@st.composite
def sides(draw):
    """Its size, its swaps, its negated entries, and its reflection as a matrix."""
    size = draw(st.integers(1, 6))
    entries = draw(st.permutations(range(size)))
    swaps = [entries[2 * k : 2 * k + 2] for k in range(draw(st.integers(0, size // 2)))]
    negated, matrix = draw(st.lists(st.sampled_from(entries))), np.eye(size)
    matrix[negated, negated] = -1
    for pair in swaps:
        matrix[np.ix_(pair, pair)] = (1 - np.eye(2)) * (-1 if set(pair) & set(negated) else 1)
    return size, swaps, negated, matrix


@given(sides(), sides(), st.lists(st.integers(1, 5), max_size=2), st.booleans())
def test_a_mirrored_observation_gives_the_mirrored_action_and_nothing_else_is_ruled_out(x, y, hidden, bias):
    layers = [x[3], *(np.eye(n)[np.minimum(np.arange(n) ^ 1, n - 1)] for n in hidden), y[3]]
    # The matrices that commute with two reflections form a space of this many dimensions.
    free = [((len(a) + bias) * len(b) + (a.trace() + bias) * b.trace()) / 2 for a, b in pairwise(layers)]
    assume(all(free))
    architecture = Architecture(
        spaces.Box(-9, 9, (x[0],)),
        spaces.Box(-np.inf, np.inf, (y[0],), np.float64),
        kind="mlp" if hidden else "linear",
        hidden=hidden,
        bias=bias,
        bins=0,
        normalize=False,
        activation="relu",
        mirror={"swap_inputs": x[1], "negate_inputs": x[2], "swap_outputs": y[1], "negate_outputs": y[2]},
    )
    network, random = architecture.network, np.random.default_rng(0)
    assert network.dim == sum(free) == np.linalg.matrix_rank(network.weights(np.eye(network.dim)))
    assert network.initial_params(np.random.RandomState(0)).shape == (network.dim,)
    policy = Policy(architecture, random.normal(size=network.dim), np.zeros((2, 0)))
    for observation in random.normal(size=(5, x[0])):
        np.testing.assert_allclose(policy(x[3] @ observation), y[3] @ policy(observation), atol=1e-12)


def test_the_humanoid_presets_mirror_is_that_of_its_body():
    mirror, random = resolve("Humanoid-v5").policy.mirror.model_dump(), np.random.default_rng(0)
    seen, acted = reflection(mirror, "inputs", 348), reflection(mirror, "outputs", 17)
    env = gymnasium.make("Humanoid-v5").unwrapped
    model = env.model
    # Gymnasium's legs differ in these two numbers alone.
    model.joint("left_knee").stiffness, model.joint("left_hip_y").armature = 0, 0.008
    model.opt.solver = 2  # Newton's answer does not depend on the order of the contacts

    def after(position, velocity, action):
        env.reset(seed=0)
        env.set_state(position, velocity)
        return env.step(action)[0]

    ours, theirs = [], []
    for _ in range(300):
        position = env.init_qpos + random.normal(0, 0.4, 24)
        position[2], position[3:7] = random.uniform(0.1, 1), position[3:7] / np.linalg.norm(position[3:7])
        velocity, action = random.normal(size=23), random.uniform(-0.4, 0.4, 17)
        state = np.r_[position[2:], velocity][seen.order[:45]] * seen.sign[:45]
        ours.append(after(position, velocity, action)[seen.order] * seen.sign)
        theirs.append(after(np.r_[0, 0, state[:22]], state[22:], action[acted.order] * acted.sign))
    # A wrong sign or partner would be off by about the entry's own size.
    error, size = np.abs(np.subtract(ours, theirs)).mean(axis=0), np.abs(ours).mean(axis=0)
    assert (error <= 0.1 * size + 1e-9).all()


def test_the_manuals_example_learns_with_half_the_parameters(tmp_path):
    section = (ROOT / "docs/own-problems.md").read_text().split("### A symmetric policy")[1]
    (tmp_path / "cart.toml").write_text(re.search("```toml\n(.*?)```", section, re.DOTALL)[1])
    run = es_mpi.train(tmp_path / "cart.toml", "out", {"stop.reward": 500, "stop.steps": 2e6})
    assert (run.policy().params.size, run.log.checkpoint.best.reward) == (5, 500)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"policy.mirror.swap_inputs": [[0, 2, 3]]}, "swap_inputs names entry 4, and the last is 3"),
        ({"policy.mirror.swap_inputs": [[0, 2, 2**62]]}, "the last is 3"),
        ({"policy.mirror.negate_outputs": [2]}, "negate_outputs names entry 2, and the last is 1"),
        ({"policy.mirror.swap_inputs": [[0, 1], [1, 2]]}, "entry 1 twice"),
        ({"policy.mirror.swap_inputs": [[0, 1, 2]]}, "entry 1 twice"),
        ({"policy.mirror.swap_inputs": [0, 1]}, r"a list of \[left, right\]"),
        ({"policy.mirror.swap_inputs": [[0, 3]], "policy.inputs": 2}, "reads entry 0, and not 3"),
        ({"policy.mirror.negate_outputs": [0, 1]}, "ties every output to 0"),
        ({"policy.mirror.swap_input": [[0, 1]]}, "did you mean policy.mirror.swap_inputs"),
        ({"policy.mirror": True}, "must be auto, false, or a table"),
        (CART | {"policy.kind": "recurrent"}, "only for linear and mlp"),
    ],
)
def test_a_mirror_that_cannot_be_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        es_mpi.train("CartPole-v1", "out", settings)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"policy.hidden": [8]}, True),
        ({"policy.kind": "MLP"}, True),
        ({"policy.mirror": False}, False),
        ({"policy.kind": "recurrent"}, False),
        ({"policy.bins": 5}, False),
        ({"problem.kwargs.include_cinert_in_observation": False}, False),
    ],
)
def test_a_presets_mirror_is_dropped_where_it_no_longer_fits(settings, kept):
    assert bool(resolve("Humanoid-v5", settings).policy.mirror) == kept


@pytest.mark.parametrize(("source", "new"), [(CART, {}), ({}, CART)])
def test_a_warm_start_across_a_mirror_names_settings_that_work(source, new):
    es_mpi.train("CartPole-v1", "source", BRIEF | source)
    with pytest.raises(InputError, match="another policy") as refusal:
        es_mpi.train("CartPole-v1", "new", BRIEF | new | {"warm_start": "source"})
    words = parse_assignments(str(refusal.value).split(" set ")[1].split())
    run = es_mpi.train("CartPole-v1", "new", BRIEF | new | {"warm_start": "source"} | words)
    assert run.config.policy == es_mpi.load("source").config.policy
