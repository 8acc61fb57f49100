import ast
import sys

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
APART = {
    "analysis": {"parallel", "supervision", "generation"},
    "supervision": {"policies", "physics", "simd"},
    "config": {"parallel"},
    "storage": {"problems", "policies", "physics", "simd", "search"},
    "parallel": {"problems", "policies", "physics"},
    "physics": {"search"},
}
"""What a part may not import although it lies below."""
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports():
    """(top-level part of the package, what it imports) for every import statement."""
    for path in (ROOT / "es_mpi").rglob("*.py"):
        part = path.relative_to(ROOT / "es_mpi").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


INSIDE = {(part, name.split(".")[1]) for part, name in imports() if name.startswith("es_mpi.")}


def test_imports_point_down_the_layers():
    assert len(INSIDE) > 50
    assert not {(a, b) for a, b in INSIDE if a not in (b, "__init__") and DEPTH[a] >= DEPTH[b]}


def test_parts_that_know_nothing_of_each_other_do_not_meet():
    assert not {(a, b) for a, b in INSIDE if b in APART.get(a, ())}


def test_the_top_of_the_package_has_at_most_four_modules():
    assert len(list((ROOT / "es_mpi").glob("*.py"))) <= 4


def test_only_parallel_imports_mpi4py():
    assert {part for part, name in imports() if name.startswith("mpi4py")} == {"parallel"}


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
