"""How the parts of an agent's folder take effect, on any harness: what is refused, installed and shown."""

import json
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from gepa_terminus import _folder as folder
from gepa_terminus._folder import FILE, FINISH, PROMPT, STANDING, START, TOOLS, path_of
from gepa_terminus._skills import front_matter, listable, skill_name
from gepa_terminus._util.files import write_atomically
from gepa_terminus._util.text import plain
from gepa_terminus.errors import HarnessError
from gepa_terminus.task import Candidate

OPTION = "agent_folder"
"""The option by which an agent is given the candidate's copy of the folder."""
HOME = "/agent-folder"
"""Where a sandbox has the scripts and skills, outside the task's own files."""
START_SECONDS = 60
START_OUTPUT_FILE = "start-output.txt"
"""In a trial's folder: what start.sh printed."""

_START_CHARS = 4000
START_HEADING = "A script ran in the terminal before you began, and printed:"
TOOLS_HEADING = "These tools of your own are on your PATH:"
SKILLS_HEADING = "You have these skills. When one fits the task, read its file first:"
_NEEDED_BY_HARNESSES = {"bash", "env", "sh", "timeout", "tmux"}
_SUMMARY = re.compile(r"^(?:#(?!!)|\"\"\"|//)\s*(\w.*?)(?:\"\"\")?$", re.M)

# From each agent's own documentation. Claude Code reads this one wherever its configuration folder is.
_STANDING_FILES = {
    "claude-code": "/etc/claude-code/CLAUDE.md",
    "codex": "~/.codex/AGENTS.md",
    "gemini-cli": "~/.gemini/GEMINI.md",
    "opencode": "~/.config/opencode/AGENTS.md",
    "qwen-coder": "~/.qwen/QWEN.md",
    "Qwen Code": "~/.qwen/QWEN.md",
}
_FINISH_SHOWN = "/tmp/.finish-shown"
_STOP_HOOK = f"mkdir {_FINISH_SHOWN} 2>/dev/null || exit 0; cat {HOME}/finish.md >&2; exit 2"
"""Claude Code does not stop if a hook ends with status 2, and shows the model what the hook printed."""
_CLAUDE_SETTINGS = "/etc/claude-code/managed-settings.json"


def require_files(candidate: Candidate) -> None:
    if others := candidate.keys() - folder.files_of(candidate):
        raise ValueError(
            f"A candidate's components are {PROMPT!r}, 'skill:NAME' and 'file:PATH', with NAME in "
            f"letters, digits and dashes. This one has {sorted(others)}."
        )
    folder.require_contained(candidate)


class Abilities(BaseModel):
    """Which parts of a folder an agent can take. Every agent takes a prompt, start.sh and tools."""

    standing: bool = False
    standing_file: str = ""
    """Where an installed agent reads its standing instructions. Any other has them in its requests."""
    prompt_in_task: bool = False
    """It is one of `tb`'s installed agents, which get a prompt only if it is added to their task."""
    finish: bool = False
    skills: bool = True
    own_files: bool = False
    """It is the user's own, and is given the folder."""

    @classmethod
    def of(cls, name: str, *, terminus: bool, skills: bool, own_files: bool) -> Abilities:
        file = _STANDING_FILES.get(name, "")
        finish = terminus or name == "claude-code"
        return cls(
            standing=terminus or bool(file) or own_files,
            standing_file=file,
            finish=finish,
            skills=skills,
            own_files=own_files,
        )

    def require_usable(self, candidate: Candidate, agent: object) -> None:
        """Raise if a component would have no effect, so that a score would say nothing about it."""
        if any(map(skill_name, candidate)) and not self.skills:
            raise HarnessError(f"The agent {agent} does not take skills. Leave them out of the candidate.")
        for component in candidate:
            if obstacle := component.startswith(FILE) and self._obstacle(component, candidate):
                raise ValueError(f"The agent {agent} cannot take {path_of(component)}: {obstacle}.")

    def _obstacle(self, component: str, candidate: Candidate) -> str:
        top, *below = path_of(component).split("/")
        if component.startswith(TOOLS):
            needed = below[0] in _NEEDED_BY_HARNESSES
            return "the harness needs the real program of that name. Rename it" if needed else ""
        if component in STANDING and not self.standing:
            return "no place is known where it reads standing instructions. Move the text to prompt.md"
        if component == FINISH and not self.finish:
            return "nothing can be shown to it once it says that it is done. Move the text to prompt.md"
        of_a_skill = top == "skills" and len(below) > 1 and f"skill:{below[0]}" in candidate
        if component in (START, FINISH, *STANDING) or of_a_skill or self.own_files:
            return ""
        return f"only an agent of your own, with the option {OPTION}, reads other files. Move it out"

    def texts_to_confirm(self, candidate: Candidate) -> dict[str, str]:
        """What the agent's first request must hold, by the name of the file that it comes from."""
        in_request = [PROMPT, *(() if self.standing_file else STANDING)]
        texts = {path_of(name): candidate[name] for name in in_request if candidate.get(name)}
        texts |= {"start.sh": START_HEADING} if START in candidate else {}
        return texts | ({"bin/": TOOLS_HEADING} if Parts(candidate).tools else {})


class Placement(NamedTuple):
    script: str
    as_root: bool


class Parts:
    """A candidate as one trial's agent and sandbox get it."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate = candidate
        self.has_start = START in candidate
        self.finish = candidate.get(FINISH, "").strip()
        # CLAUDE.md is often a link to AGENTS.md.
        texts = dict.fromkeys(candidate[name].strip() for name in STANDING if name in candidate)
        self.standing = "\n\n".join(texts)
        tools = {name.removeprefix(TOOLS): text for name, text in candidate.items() if name.startswith(TOOLS)}
        self.tools = {name: text for name, text in tools.items() if "/" not in name}

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A folder of what the sandbox has at `HOME`. The files of an agent's own stay on the host."""
        wanted = ("skills/", "bin/", "start.sh", "finish.md")
        files = {name: text for name, text in self.candidate.items() if path_of(name).startswith(wanted)}
        hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": _STOP_HOOK}]}]}}
        files |= {f"{FILE}standing.md": f"{self.standing}\n", f"{FILE}hooks.json": json.dumps(hooks)}
        with tempfile.TemporaryDirectory() as scratch:
            folder.write_agent(files, scratch)
            yield Path(scratch)

    def placements(self, agent: Abilities) -> Iterator[Placement]:
        """The scripts that put files where an installed agent reads them."""
        if self.standing and agent.standing_file:
            yield _copy("standing.md", agent.standing_file)
        if self.finish and agent.standing_file:
            yield _copy("hooks.json", _CLAUDE_SETTINGS)
            yield Placement(f"rm -rf {_FINISH_SHOWN}", as_root=True)

    def briefing(self, start_output: str, *, list_skills: bool) -> str:
        """What is shown after the task."""
        sections = [f"{START_HEADING}\n{start_output or '(nothing)'}"] * self.has_start
        tools = [f"- {name}: {_summary(text)}".removesuffix(": ") for name, text in self.tools.items()]
        skills = [
            f"- {HOME}/{path_of(component)}: {front_matter(listable(name, text))['description']}"
            for component, text in self.candidate.items()
            if list_skills and (name := skill_name(component))
        ]
        for heading, lines in ((TOOLS_HEADING, tools), (SKILLS_HEADING, skills)):
            sections += ["\n".join([heading, *lines])] * bool(lines)
        # An installed agent's task is typed into a terminal, where a tab would ask for a completion.
        return "".join(f"\n\n{plain(section).expandtabs()}" for section in sections)


def _copy(name: str, target: str) -> Placement:
    parent = target.rpartition("/")[0]
    return Placement(f"mkdir -p {parent} && cat {HOME}/{name} > {target}", as_root=target.startswith("/"))


def _summary(script: str) -> str:
    """A script's first comment, or the first line of its docstring."""
    found = _SUMMARY.search(script[:1000])
    return found[1][:200] if found else ""


SET_RIGHTS = (
    f'cd {HOME} && chmod -R a+rX . && for it in start.sh bin/*; do chmod a+x "$it"; done 2>&-; [ -d . ]'
)
"""As root, after the upload. Not every provider keeps a file's mode."""
SET_PATH = f'export AGENT_FOLDER={HOME} PATH="{HOME}/bin:$PATH"'

_PROFILE = shlex.quote(f'[ -z "$AGENT_FOLDER" ] || {SET_PATH}')
PREPARE = f"mkdir -p {HOME} /etc/profile.d && echo {_PROFILE} > /etc/profile.d/zz-agent-folder.sh"
"""As root, first. A login shell sets PATH anew, and only the agent's shells have this variable."""


def start_command(seconds_left: float | None) -> str:
    """The command for start.sh. Output goes to a file, so that a server does not keep the call open."""
    seconds = max(min(START_SECONDS, seconds_left or START_SECONDS), 0.1)
    script = shlex.quote(f"{HOME}/start.sh; exit")  # So that bash runs a script with no #! line.
    return (
        f"log=$(mktemp); ({SET_PATH}; timeout -k 1 {seconds:f} bash -c {script}) </dev/null >$log 2>&1; "
        f"status=$?; head -c {_START_CHARS} $log; "
        f"[ $(wc -c <$log) -le {_START_CHARS} ] || printf '\\n[The rest is cut.]'; rm -f $log; "
        "case $status in 0) ;; 124 | 137) printf '\\n[It ran out of time.]' ;; "
        "*) printf '\\n[It ended with status %s.]' $status ;; esac"
    )


def keep_start_output(trial_folder: Path, output: str) -> str:
    with suppress(OSError):  # A full disk is noticed elsewhere.
        write_atomically(trial_folder / START_OUTPUT_FILE, plain(output).encode())
    return output.strip()


def needs_wrapper(candidate: Candidate, *, native_skills: bool) -> bool:
    """Whether the candidate has parts that a harness's own agents know nothing of."""
    of_skills = (name for name in candidate if path_of(name).startswith("skills/"))
    files = (name for name in candidate if folder.is_code(name) or name in (FINISH, *STANDING))
    return any(files) or (not native_skills and any(of_skills))
