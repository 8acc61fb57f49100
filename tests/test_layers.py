import ast
import sys
from itertools import accumulate

import pytest

from tests.support import ROOT, execute

LAYERS = [
    {"__main__"},
    {"cli"},
    {"studies", "slurm"},
    {"analysis"},
    {"api"},
    {"training"},
    {"generation"},
    {"supervision"},
    {"runs"},
    {"config"},
    {"presets", "storage", "parallel"},
    {"lanes"},
    {"tasks"},
    {"envs"},
    {"isolation"},
    {"problems"},
    {"policies"},
    {"physics"},
    {"simd", "search"},
    {"core"},
]
"""A part imports only from the lines below its own."""
TRAINING = {"training", "generation", "supervision", "parallel.mpi"}
APART = {
    "analysis": TRAINING,
    "api.loading": TRAINING,
    "runs": TRAINING,
    "generation": {"supervision", "parallel.mpi"},
    "config": {"parallel"},
    "storage": {"problems", "policies", "physics", "simd", "search"},
    "parallel": {"problems", "policies", "physics"},
    "physics": {"search", "policies"},
}
"""What a part or a module may not reach, by any chain of imports, although it lies below."""
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
PATHS = {
    ".".join(path.relative_to(ROOT / "es_mpi").with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "es_mpi").rglob("*.py")
}


def named_in(path):
    """By its import statements, those within functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def with_parents(name):
    return set(accumulate(name.split("."), "{}.{}".format))


def part(module):
    return module.partition(".")[0]


NAMED = {module: set(named_in(path)) for module, path in PATHS.items()}
IMPORTS = {
    module: {each for name in names if name.startswith("es_mpi.") for each in with_parents(name[7:])}
    & PATHS.keys()
    for module, names in NAMED.items()
}


def chains_from(start):
    """The shortest chain of imports to each module that it reaches."""
    chains = {module: [module] for module in PATHS if start in with_parents(module)}
    for module in (waiting := list(chains)):
        for imported in IMPORTS[module] - chains.keys():
            chains[imported] = [*chains[module], imported]
            waiting.append(imported)
    return chains


def test_imports_point_down_the_layers():
    edges = {(a, b) for a in PATHS.keys() - {"__init__"} for b in IMPORTS[a] if part(a) != part(b)}
    assert len(edges) > 200
    assert not {(a, b) for a, b in edges if DEPTH[part(a)] >= DEPTH[part(b)]}


def test_a_chain_of_imports_is_followed_to_its_end():
    assert "parallel.mpi" not in IMPORTS["api.training"]
    assert chains_from("api.training")["parallel.mpi"][1:] == ["training.launching", "parallel.mpi"]


@pytest.mark.parametrize("start", APART)
def test_parts_that_know_nothing_of_each_other_do_not_meet(start):
    chains = chains_from(start)
    assert not [" > ".join(chains[module]) for module in chains if with_parents(module) & APART[start]]


def test_the_top_of_the_package_has_at_most_four_modules():
    assert len(list((ROOT / "es_mpi").glob("*.py"))) <= 4


def test_only_parallel_imports_mpi4py():
    assert {part(module) for module in NAMED for name in NAMED[module] if part(name) == "mpi4py"} == {
        "parallel"
    }


def test_importing_the_package_loads_nothing_heavy():
    execute([sys.executable, "-c", "import sys, es_mpi; assert not {'mpi4py', 'numpy'} & set(sys.modules)"])


def test_a_function_or_a_classic_task_never_loads_mujoco():
    script = """
import sys, es_mpi
for source in ("sphere", "CartPole-v1"):
    es_mpi.train(source, source, {"stop.generations": 1})
assert "mujoco" not in sys.modules
"""
    execute([sys.executable, "-c", script])


def test_status_loads_no_method_and_no_policy():
    script = f"""
import sys
from es_mpi.cli.main import cli
cli(["status", "{ROOT}/tests/fixtures/format_1"], standalone_mode=False)
assert not {{"es_mpi.search", "es_mpi.policies", "gymnasium"}} & set(sys.modules)
"""
    assert "finished" in execute([sys.executable, "-c", script]).stdout
