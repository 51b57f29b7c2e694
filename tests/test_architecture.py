"""Imports point one way, as docs/architecture.md says."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import gepa_terminus

ROOT = Path(gepa_terminus.__file__).parent
LAYERS = [
    {"trial", "task", "scoring", "errors", "causes", "usage", "pricing", "skills", "blueprint"}
    | {"redaction", "escapes"},
    {"harnesses"},
    {"reflection", "rollouts"},
    {"adapter", "deepagents"},
    {"progress"},
    {"search", "checking"},
    {"report", "demo"},
    {"evaluation"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
HARNESSES = {path.parent.name for path in ROOT.glob("harnesses/*/runner.py")}

# The only imports of a harness's folder from outside it, apart from the package's list of public names.
DOORS = {
    "adapter": {"tb.runner"},
    "cli.app": {"tb.program"},
    "deepagents": {"harbor.host.sandbox"},
    "demo.local.agent": {"harbor.host.sandbox"},
    "demo.local.run": {"harbor.host.agent"},
    "harnesses.authoring": {f"{name}.authoring" for name in HARNESSES},
    "harnesses.controls": {f"{name}.{part}" for name in HARNESSES for part in ("controls", "runner")},
    "harnesses.reading": {f"{name}.{part}" for name in HARNESSES for part in ("reader", "origin")},
}


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


MODULES = {name_of(path): path for path in ROOT.rglob("*.py")}


def imports_of(module):
    """The package's modules that one imports anywhere, a public name standing for its home."""
    package = f"gepa_terminus.{module}".rpartition(".")[0]
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            source = isinstance(node, ast.ImportFrom) and "." * node.level + (node.module or "")
            for alias in node.names:
                full = f"{resolve_name(source, package)}.{alias.name}" if source else alias.name
                top, _, name = full.partition(".")
                if top == "gepa_terminus" and name:
                    name = gepa_terminus._HOMES.get(name, name)
                    is_module = name in MODULES or f"{name}.__init__" in MODULES
                    yield name if is_module else name.rpartition(".")[0] or "__init__"


EDGES = sorted({(module, target) for module in MODULES for target in imports_of(module)})


def place_of(module):
    return module.partition(".")[0]


def harness_of(module):
    place, folder, *_ = [*module.split("."), ""]
    return folder if place == "harnesses" and folder in HARNESSES else None


def test_every_place_has_a_layer_and_its_imports_are_seen():
    assert {place_of(module) for module in MODULES} <= LEVELS.keys()
    assert {("adapter", "rollouts.pool"), ("harnesses.reading", "harnesses.tb.reader")} <= set(EDGES)


def test_imports_point_downward():
    def allowed(source, target):
        return source == target or LEVELS[target] < LEVELS[source] or LEVELS[target] == 0

    assert [edge for edge in EDGES if not allowed(*map(place_of, edge))] == []


def test_only_a_harness_knows_its_own_formats():
    def allowed(source, target):
        inside = target.removeprefix("harnesses.")
        chooses = place_of(source) in ("cli", "demo") and inside.endswith(".runner")
        listed = inside in DOORS.get(source, set())
        return harness_of(target) in (None, harness_of(source)) or source == "__init__" or chooses or listed

    assert [edge for edge in EDGES if not allowed(*edge)] == []


def test_the_users_process_loads_neither_litellm_nor_a_harness():
    names = "Harbor, TerminalBench, TerminusAdapter, optimize, read_run"
    script = f"import sys; from gepa_terminus import {names}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"litellm", "harbor", "terminal_bench"} & set(loaded)
