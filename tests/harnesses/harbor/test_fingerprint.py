import ast
import linecache
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

import gepa_terminus
from gepa_terminus.harnesses._agent_source import is_uncheckable, method_of
from gepa_terminus.harnesses.harbor.host._fingerprint import fingerprint

SCRIPT = '''
import abc, argparse, collections, contextlib, dataclasses, datetime, decimal, enum, functools, json, logging
import operator, re, string, types, typing
from math import floor as rounded
from pathlib import Path

BUDGET = 100
result = "a global that only shares a local's name"
WORDS, PATTERN = {"ls", "cat", "grep", ("sed", 1)}, re.compile("x" * 300 + "bash")
LIMITS = types.SimpleNamespace(turns=7), argparse.Namespace(depth=2), collections.deque([11])
VALUES = datetime.timedelta(seconds=30), decimal.Decimal("1.5"), Path("/app"), operator.itemgetter(4)
TEMPLATE, LOG = string.Template("Do $this"), logging.getLogger("agent")
first, second = lambda x: x + 1, lambda x: (lambda: x + 2)
type Reply = str | None

class Mode(enum.StrEnum):
    FAST = "fast"
    SLOW = "slow"
    def turns(self): return 12

class Step(typing.NamedTuple):
    command: str
    seconds: typing.Optional[int] = 13

class Options(typing.TypedDict, total=False):
    style: typing.Literal["terse"]

class Runs(typing.Protocol):
    def run(self) -> Reply: ...

@dataclasses.dataclass(frozen=True, slots=True)
class Config:
    retries: int | None = 14
    names: list[str] = dataclasses.field(default_factory=lambda: ["a name"])

class Tools[T](abc.ABC):
    """Runs commands.

    A model may be shown this.
    """
    _hidden = 15
    def __init__(self):
        super().__init__()
        self.log = []
    def __len__(self): return 16
    def run(self): return [WORDS for _ in range(3)]
    @functools.cached_property
    def home(self): return "home"
    @property
    def size(self): return 1
    @size.setter
    def size(self, value): self.log.append(17)
    @classmethod
    def make(cls): return cls()

class Slotted:
    __slots__ = ("level",)
SLOTTED = Slotted()
SLOTTED.level = 18

@functools.wraps(json.dumps)
def dumps(value): return json.dumps(value, indent=19)

@contextlib.contextmanager
def quiet(): yield 20

@functools.lru_cache
def helper(count: int = 21) -> "Tools":
    import os.path
    class Inner:
        depth: int = 1
    def inner(step: Step): return f"{step!r:>{count}} and {count:.2f} {count=}"
    return PATTERN, Tools(), helper, inner, Inner, any(word for word in WORDS)

def closing_over(patience):
    return lambda: patience
WAIT = functools.partial(closing_over(22))

def agent(instruction, candidate, sandbox: Runs, turns=5, *, options: Options = {}):
    try:
        result = helper(), first, second, Mode.FAST, Step("ls"), Config(), SLOTTED, dumps, quiet, WAIT
    except KeyError:
        return None
    return result, LIMITS, VALUES, TEMPLATE, LOG, rounded, re, functools.reduce, Path
'''
CHANGES = [
    *(
        (f"{before}{number}", f"{before}99")
        for before, number in [("turns=", 7), ("depth=", 2), ("turns=", 5)]
    ),
    *((str(number), "99") for number in range(11, 23)),
    *((f'"{word}"', '"other"') for word in ("sed", "bash", "/app", "slow", "terse", "a name", "home")),
    ("range(3)", "range(4)"),
    ("1.5", "2.5"),
    ("frozen=True", "frozen=False"),
    ("seconds=30", "seconds=31"),
    ("itemgetter(4)", "itemgetter(5)"),
    ("Do $this", "Do $that"),
    ("floor as", "ceil as"),
    ("x + 1", "x - 1"),
    ("x + 2", "x - 2"),
    ("first, second = ", "second, first = "),
    ("may be shown", "is shown"),
    ("count: int", "count: float"),
    ("command: str", "command: bytes"),
    ("except KeyError", "except IndexError"),
    ("Mode.FAST", "Mode.SLOW"),
]


@pytest.fixture
def agent_of(tmp_path, monkeypatch):
    """Defines a script's agent as a file, a notebook or `exec` would."""

    def define(text, how="file"):
        name, module = str(tmp_path / "script.py"), ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", module)
        pieces = [text]
        if how == "file":
            Path(name).write_text(text)
            linecache.cache.pop(name, None)
        elif how == "notebook":
            name, pieces = "<cell>", [ast.Module([statement], []) for statement in ast.parse(text).body]
            monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
        else:
            name = "<string>"
        for piece in pieces:
            exec(compile(piece, name, "exec"), vars(module))
        return module.agent

    return define


@pytest.mark.parametrize("how", ["file", "exec"])
def test_a_fingerprint_follows_what_the_function_uses_and_nothing_else(agent_of, how):
    def after(old="", new=""):
        assert old in SCRIPT
        return fingerprint(agent_of(SCRIPT.replace(old, new), how))

    before = after()
    assert method_of(before) == ("source" if how == "file" else sys.implementation.cache_tag)
    assert before == after("BUDGET = 100", "BUDGET = 7  # Moves each line.\n") == after("only shares", "has")
    assert [change for change in CHANGES if after(*change) == before] == []


def test_a_notebook_gives_the_fingerprint_of_a_file(agent_of):
    assert fingerprint(agent_of(SCRIPT, "notebook")) == fingerprint(agent_of(SCRIPT))


def test_a_file_that_is_edited_after_import_does_not_stand_for_the_function(agent_of, tmp_path):
    edited = SCRIPT.replace("range(3)", "range(30)")
    of_edited, agent = fingerprint(agent_of(edited)), agent_of(SCRIPT)
    before = fingerprint(agent)
    (tmp_path / "script.py").write_text("# Only the budget.\n" + SCRIPT.replace("= 100", "= 200"))
    assert fingerprint(agent) == before
    (tmp_path / "script.py").write_text(edited)
    assert fingerprint(agent) != of_edited
    assert is_uncheckable(before, fingerprint(agent))


def test_a_module_of_the_users_counts_with_those_that_it_imports(agent_of, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_tools.py").write_text("import own_limits")
    (tmp_path / "own_limits.py").write_text("TURNS = 1")
    agent = agent_of("import own_tools\ndef agent(*_): return own_tools")
    before = fingerprint(agent)
    (tmp_path / "own_limits.py").write_text("TURNS = 2")
    assert fingerprint(agent) != before


def test_a_pydantic_models_defaults_and_descriptions_count(agent_of):
    text = (
        "from pydantic import BaseModel, Field\n"
        "class Reply(BaseModel):\n    turns: int = Field(3, description='Few.', le=8)\n"
        "def agent(*_): return Reply"
    )
    changes = [("", ""), ("", ""), ("3", "4"), ("Few", "Many"), ("8", "9")]
    assert len({fingerprint(agent_of(text.replace(*change))) for change in changes}) == 4


# The packages are stood in for, since an older Python has neither their dependencies nor their syntax.
_PRELUDE = """
import sys, types
for name in ("", ".harnesses", ".harnesses.harbor", ".harnesses.harbor.host"):
    sys.modules["gepa_terminus" + name] = package = types.ModuleType("gepa_terminus" + name)
    package.__path__ = [sys.argv[1] + name.replace(".", "/")]
from gepa_terminus.harnesses.harbor.host._fingerprint import fingerprint
"""


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14", "3.15"])
def test_a_fingerprint_is_the_same_on_every_python_and_in_every_release(tmp_path, version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/{version}*/bin/python"), shutil.which(f"python{version}")]
    if not (python := sys.executable if sys.version.startswith(version) else found[0]):
        pytest.skip(f"Python {version} is not installed")
    text = f"{_PRELUDE}{SCRIPT}print(fingerprint(agent))"
    (tmp_path / "script.py").write_text(text)
    for script in ([tmp_path / "script.py"], ["-c", text]):
        printed = subprocess.check_output([python, "-B", *script, *gepa_terminus.__path__], text=True)
        assert printed.startswith("/source/a5e3b9585e7138bd"), "A new way to fingerprint needs a new label."
