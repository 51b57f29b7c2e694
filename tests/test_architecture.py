"""The layout is as docs/architecture.md says."""

import ast
import inspect
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import gepa_terminus

ROOT = Path(gepa_terminus.__file__).parent
LAYERS = [
    {"_util", "trial", "task", "scoring", "errors", "causes", "usage"}
    | {"_pricing", "_skills", "_folder", "_comparison"},
    {"harnesses"},
    {"_events", "_doctor", "deepagents"},
    {"study", "reflection", "progress"},
    {"scheduler", "report", "_plain_gepa"},
    {"adapter"},
    {"evaluation"},
    {"search"},
    {"demo"},
    {"cli"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
PUBLIC_MODULES = {"adapter", "causes", "deepagents", "errors", "scoring", "task", "trial", "usage"}
HELD_BY_STUDIES = {f"harnesses.harbor.{name}" for name in ("terminus", "local_docker", "host.bridge")}
HELD_BY_STUDIES |= {f"harnesses.{name}.with_folder" for name in ("tb", "harbor")}  # And by printed commands.
HOMES = {
    name: home for home, name in re.findall(r"from \.(\S+) import (\w+)", (ROOT / "__init__.pyi").read_text())
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
    if path.parent != ROOT or path.stem != "__init__"
}


def imports_of(module):
    """The package's modules that one imports anywhere, even inside a function. A public name is itself."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        source = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names if isinstance(node, ast.ImportFrom | ast.Import) else ():
            top, _, name = (source + alias.name).partition(".")
            if top == "gepa_terminus" and name:
                yield name if name in MODULES or name in HOMES else name.rpartition(".")[0]


IMPORTS = {module: set(imports_of(module)) for module in MODULES}
GRAPH = {module: {HOMES.get(name, name) for name in names} for module, names in IMPORTS.items()}
EDGES = sorted((module, target) for module, targets in GRAPH.items() for target in targets)


def place_of(module):
    return module.partition(".")[0]


def is_private(module):
    return any(part.startswith("_") for part in module.split("."))


def test_every_place_has_a_layer_and_its_imports_are_seen():
    assert {place_of(module) for module in MODULES} == LEVELS.keys()
    assert {("adapter", "scheduler._pool"), ("cli._app", "cli._measuring")} <= set(EDGES)


def test_imports_point_downward():
    def allowed(source, target):
        return source == target or LEVELS[target] < LEVELS[source] or LEVELS[target] == 0

    assert [edge for edge in EDGES if not allowed(*map(place_of, edge))] == []


def test_no_modules_import_each_other_in_a_circle():
    assert set(TopologicalSorter(GRAPH).static_order()) == MODULES.keys()


def test_neither_harness_imports_the_other():
    assert [
        edge for edge in EDGES if {name.split(".")[1] for name in edge if "." in name} == {"tb", "harbor"}
    ] == []


def test_the_scheduler_knows_nothing_of_docker_and_keeps_its_lock():
    assert [edge for edge in EDGES if place_of(edge[0]) == "scheduler" and "docker" in edge[1]] == []
    assert {source for source, target in EDGES if target == "scheduler._runtime"} == {"scheduler._pool"}


def test_every_other_module_is_marked_private():
    unmarked = {name for name, path in MODULES.items() if not is_private(name) and path.stem != "__init__"}
    assert unmarked == PUBLIC_MODULES | HELD_BY_STUDIES


def test_the_command_imports_public_names_and_plain_helpers_only():
    used = {name for module, names in IMPORTS.items() if place_of(module) == "cli" for name in names}
    assert {place_of(name) for name in used if is_private(name)} == {"cli", "_util"}


def test_every_public_name_has_a_docstring_of_its_own_and_is_in_the_manual():
    manual = (ROOT.parents[1] / "docs/api.md").read_text().splitlines()
    for name in gepa_terminus.__all__:
        value = getattr(gepa_terminus, name)
        assert isinstance(value, str) or len(inspect.cleandoc(value.__doc__ or "").split()) > 8, name
        assert f"::: gepa_terminus.{name}" in manual, name


def test_the_users_process_loads_neither_litellm_nor_a_harness():
    names = "Harbor, TerminalBench, TerminusAdapter, optimize, read_run"
    script = f"import sys; from gepa_terminus import {names}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"litellm", "harbor", "terminal_bench"} & set(loaded)
