from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from es_mpi import presets
from es_mpi.config.resolve import from_toml, resolve
from es_mpi.config.schema import flatten, known_keys
from es_mpi.config.sources import parse_assignments, parse_value
from es_mpi.core import InputError, State

CLEAN = '[problem]\nenv = "Hopper-v5"\n[search]\nmethod = "ars"\n[stop]\nsteps = 1000000\n'


def settings(source, *words):
    return flatten(resolve(source, parse_assignments(words)).to_settings())


@pytest.mark.parametrize("name", presets.names())
def test_resolved_settings_read_back_as_themselves(name):
    config = resolve(name)
    assert from_toml(config.to_toml()) == config


@pytest.mark.parametrize(
    ("text", "value"),
    [("[64,64]", [64, 64]), ("rank", "rank"), ("1e-3", 0.001), ("False", False), (".5", 0.5), ("a=b", "a=b")],
)
def test_a_value_is_toml_or_what_people_type_for_it(text, value):
    assert parse_value(text) == value


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("ars", "ARS"),
        CLEAN.replace("Hopper-v5", "hopper-V5"),
        CLEAN.replace("[search]", "[Search]").replace("steps", "STEPS"),
    ],
    ids=["crlf", "bom", "exponent", "capitals", "id", "keys"],
)
def test_a_file_as_people_save_it_equals_the_clean_one(saved):
    Path("clean.toml").write_text(CLEAN)
    Path("saved.toml").write_bytes(saved.encode())
    assert resolve("saved.toml") == resolve("clean.toml")


def test_typed_keys_and_ids_may_be_in_any_case_but_kwargs_keep_theirs():
    typed = settings("ACROBOT-v1", "Search.Sigma=0.5", "problem.KWARGS.g=1", "problem.kwargs.G=2")
    assert typed == settings("Acrobot-v1", "search.sigma=0.5", "problem.kwargs={g=1,G=2}")
    assert (typed["problem.kwargs.g"], typed["problem.kwargs.G"]) == (1, 2)


def test_a_character_that_editors_hide_is_shown():
    Path("pasted.toml").write_bytes(CLEAN.replace("steps = ", "steps =\xa0").replace("\n", "\r\n").encode())
    with pytest.raises(InputError, match=r"line 6, .* in 'steps =\\xa01000000'$"):
        resolve("pasted.toml")


def test_one_key_in_two_cases_is_refused():
    Path("twice.toml").write_text(CLEAN + "Steps = 5")
    with pytest.raises(InputError, match=r"twice\.toml: steps and Steps are the same setting"):
        resolve("twice.toml")


def test_gymnasiums_own_limit_may_be_typed_with_an_exponent():
    limit = settings("Hopper-v5", "problem.kwargs.max_episode_steps=2e3")["problem.kwargs.max_episode_steps"]
    assert repr(limit) == "2000"


def test_a_modules_folder_is_kept_and_moving_it_makes_no_other_run():
    Path("project").mkdir()
    Path("project/mine.py").touch()
    Path("wrap.py").touch()
    Path("project/run.toml").write_text("problem.env = 'mine:Env'")
    wrapped = {"problem.wrappers": ["wrap:Wrapper"]}
    config = resolve("project/run.toml", wrapped)
    assert config.problem.path == [str(Path.cwd()), str(Path("project").resolve())]
    assert config.differences(resolve("mine:Env", wrapped)) == {}


def test_a_method_only_sets_defaults():
    found = settings("Acrobot-v1", "search.method=openai-es", "optimizer.kind=sgd", "search.sigma=0.5")
    assert (found["search.shaping"], found["optimizer.weight_decay"]) == ("rank", 0.005)
    assert (found["optimizer.kind"], found["optimizer.momentum"], found["search.sigma"]) == ("sgd", 0, 0.5)


def test_a_stop_rule_drops_the_presets_own_but_not_a_files():
    Path("mine.toml").write_text(CLEAN)
    assert "stop.steps" not in settings("Hopper-v5", "stop.generations=5")
    assert settings("mine.toml", "stop.generations=5")["stop.steps"] == 1_000_000


def test_another_method_drops_the_presets_tuning():
    found = settings("Hopper-v5", "search.method=openai-es")
    assert "search.top" not in found
    assert (found["search.sigma"], found["problem.survival_bonus"]) == (0.02, "auto")


def test_overrides_take_what_depends_on_them_along():
    assert settings("Hopper-v5", "policy.hidden=[8]")["policy.kind"] == "mlp"
    assert settings("Hopper-v5", "policy.kind=mlp")["policy.hidden"] == [64, 64]
    assert settings("Pendulum-v1", "policy.kind=linear")["policy.hidden"] == []
    assert "search.top" not in settings("Hopper-v5", "search.directions=2")


@pytest.mark.parametrize(
    ("word", "inputs"),
    [
        ("problem.kwargs.ctrl_cost_weight=0.1", 27),
        ("problem.kwargs.xml_file=./mine.xml", 0),
        ("problem.kwargs.exclude_current_positions_from_observation=false", 0),
        ('problem.wrappers=["TimeAwareObservation"]', 0),
        ("problem.env=Humanoid-v5", 0),
    ],
)
def test_a_preset_reads_the_whole_of_an_observation_that_it_was_not_tuned_for(word, inputs):
    assert settings("Ant-v5", word)["policy.inputs"] == inputs


def test_a_presets_schedule_follows_the_step_size_or_can_be_turned_off():
    assert settings("ars/HalfCheetah-v5", "optimizer.step_size=0.001")[
        "optimizer.final_step_size"
    ] == pytest.approx(2e-4)
    assert "optimizer.final_step_size" not in settings("ars/HalfCheetah-v5", "optimizer.schedule=constant")


@pytest.mark.parametrize(
    ("word", "first", "final"),
    [
        ("seed=0", 0.026, 0.004),
        ("optimizer.weight_decay=0.052", 0.052, 0.008),
        ("optimizer.weight_decay=0", 0, 0),
        ("optimizer.schedule=constant", 0.026, 0.026),
    ],
)
def test_a_presets_weight_decay_follows_its_schedule_or_can_be_turned_off(word, first, final):
    stepper = resolve("best/Walker2d-v5", parse_assignments([word])).optimizer.stepper()
    for generation, decay in ((0, first), (10**6, final)):
        params, _ = stepper.step(State(generation, np.ones(1), {}, np.zeros(1)), np.zeros(1))
        assert 1 - params[0] == pytest.approx(stepper.step_size.at(generation) * decay)


def test_a_final_weight_decay_needs_a_schedule():
    with pytest.raises(InputError, match="final_weight_decay needs"):
        resolve("Hopper-v5", {"optimizer.weight_decay": 0.1, "optimizer.final_weight_decay": 0.01})


def test_a_presets_schedule_follows_sigma_or_can_be_turned_off():
    assert settings("Humanoid-v5", "search.sigma=0.01")["search.final_sigma"] == pytest.approx(0.002)
    assert "search.final_sigma" not in settings("Humanoid-v5", "search.schedule=constant")


def test_python_overrides_may_be_nested_tuples_or_numpy():
    config = resolve("Hopper-v5", {"policy": {"hidden": (np.int64(3), 4)}, "search.sigma": np.float32(0.5)})
    assert (config.policy.hidden, config.search.sigma) == ([3, 4], 0.5)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("search.sigam=1", "unknown setting search.sigam (did you mean search.sigma?)"),
        ("sigma=1", "unknown setting sigma (did you mean search.sigma?)"),
        ("serach.sigma=1", "unknown setting serach.sigma (did you mean search.sigma?)"),
        ("search.sigma=0", "search.sigma must be greater than 0, not 0"),
        ("search.sigma=nan", "search.sigma must be a finite number, not nan"),
        ("search.sigma=0,1", "search.sigma must be a number, not '0,1'"),
        ("search.directions=2.5", "search.directions must be a whole number above 0, all or auto, not 2.5"),
        ("search.directions=true", "search.directions must be a whole number above 0, all or auto, not True"),
        ("search.method=arz", "search.method must be one of"),
        ("search=3", "search must be a table of settings, not 3"),
        ("seed=-1", "seed must be greater than or equal to 0"),
        ("policy.hidden=64", "policy.hidden must be a list, not 64"),
        ("policy.bins=1", "policy.bins must be 0"),
        ("optimizer.momentum=0.5", "sgd has no optimizer.momentum"),
        ("problem.kwargs.range=[0,nan]", "problem.kwargs has NaN for range"),
        ("problem.function=sphere", "either problem.env or problem.function"),
        ("problem.dim=3", "problem.dim does not apply"),
        ("seed", "expected KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(word, message):
    with pytest.raises(InputError) as refusal:
        settings("Hopper-v5", word)
    assert message in str(refusal.value)


def test_a_file_is_blamed_only_for_its_own_mistakes():
    Path("bad.toml").write_text(CLEAN + "stepz = 3")
    Path("good.toml").write_text(CLEAN)
    with pytest.raises(InputError, match=r"^bad\.toml: unknown setting stop\.stepz"):
        resolve("bad.toml")
    with pytest.raises(InputError, match=r"^unknown setting"):
        resolve("good.toml", {"stop.stepz": 3})


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize("key", known_keys())
@given(source=st.sampled_from(["Hopper-v5", "sphere"]), value=VALUES)
def test_any_value_is_refused_in_words_or_survives_the_log(key, source, value):
    try:
        config = resolve(source, {key: value})
    except InputError:
        return
    assert from_toml(config.to_toml()) == config
