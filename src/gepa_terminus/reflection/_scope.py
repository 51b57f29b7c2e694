"""What a search may change in its seed: which files, and which passages must stay."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import chain

from gepa_terminus._folder import FILE, FINISH, PROMPT, STANDING, START, AgentFolder, changed, path_of
from gepa_terminus.errors import HarnessError
from gepa_terminus.task import Candidate

_TOOL, _SKILL = "file:bin/NAME", "skill:NAME"
_PARTS = (PROMPT, *STANDING, START, FINISH, _TOOL, _SKILL)


class Scope:
    """The `keep`, `edit` and `alternatives` of a search. The constructor raises unless they fit the seed.

    Args:
        ideas: The user's alternatives, each as the components that it lays over the seed.
        can_add: The strategy can add files and delete them.
        check: Raises for a candidate that the harness could not run.
    """

    def __init__(
        self,
        seed: Candidate,
        keep: Iterable[str] = (),
        edit: Iterable[str] | None = None,
        *,
        ideas: Sequence[Candidate] = (),
        can_add: bool = True,
        check: Callable[[Candidate], None] = lambda candidate: None,
    ) -> None:
        self.keep = [passage.replace("\r\n", "\n") for passage in _as_list(keep)]
        self.edit = None if edit is None else _as_list(edit)
        self._seed, self._check = seed, check
        self._homes = [(name, it) for it in self.keep for name, text in seed.items() if it in text]
        for passage in self.keep:
            if not (passage.strip() and any(passage in text for text in seed.values())):
                raise ValueError(
                    f"The seed does not hold {passage[:100]!r}, so it cannot be kept. Copy it exactly."
                )
        # A prompt stays a prompt unless more is asked for, since its user would look for nothing else.
        has_files = (
            not seed
            or isinstance(seed, AgentFolder)
            or any(name.startswith(FILE) for it in (seed, *ideas) for name in it)
        )
        wanted = can_add and (has_files or self.edit is not None)
        self.addable = [part for part in _PARTS if wanted and self._may_add(part)]
        """The parts that a proposal may bring in. `NAME` stands for any."""
        self.is_folder = has_files or bool(self.addable)
        """Whether a reflection is shown every file, and chooses among them."""
        self.can_delete = can_add and self.is_folder
        self.alternatives = [self._alternative(number, idea) for number, idea in enumerate(ideas, start=1)]
        for pattern in self.edit or ():
            if not any(_could_match(pattern, name) for name in chain(seed, self.addable, *ideas)):
                raise ValueError(
                    f"The pattern {pattern!r} of edit matches no file that this agent has or can take. "
                    f"It has {', '.join(map(path_of, seed)) or 'none'}."
                )
        if not (self.addable or self.editable(seed)):
            raise ValueError("The search has nothing to change. Give the seed a file, or widen edit.")

    def _alternative(self, number: int, idea: Candidate) -> dict[str, str]:
        candidate = {**self._seed, **idea}
        if candidate == self._seed:
            raise ValueError(f"Alternative {number} changes nothing in the seed. Leave it out.")
        if fixed := [name for name in changed(self._seed, candidate) if not self.may_change(name)]:
            raise ValueError(f"Alternative {number} changes {path_of(fixed[0])}. Add that to edit.")
        if lost := self.lost(candidate):
            raise ValueError(f"Alternative {number} lacks the kept passage {lost[0][1][:100]!r}. Add it.")
        return candidate

    def length_of(self, component: str) -> int:
        """The most characters that the user has given it."""
        return max(len(it.get(component, "")) for it in (self._seed, *self.alternatives))

    def _may_add(self, part: str) -> bool:
        has_one = part in self._seed or (part in STANDING and any(name in self._seed for name in STANDING))
        if has_one or not (self.edit is None or any(_could_match(it, part) for it in self.edit)):
            return False
        if part in STANDING[1:] and self.edit is None:  # One name for standing instructions is enough.
            return False
        try:
            self._check({**self._seed, part: "true"})
        except ValueError, HarnessError:
            return False
        return True

    def may_change(self, component: str) -> bool:
        return self.edit is None or any(_matches(pattern, component) for pattern in self.edit)

    def editable(self, candidate: Candidate) -> list[str]:
        return list(filter(self.may_change, candidate))

    def overreach(self, before: Candidate, after: Candidate) -> str:
        """What an edit does that it may not, as the end of a sentence. Empty if nothing."""
        for name in changed(before, after):
            if not self.may_change(name):
                return f"it changed {path_of(name)}, which must stay as it is"
            if (name not in before and not self.addable) or (name not in after and not self.can_delete):
                return f"it added or deleted {path_of(name)}, and files may only be edited"
        return ""

    def lost(self, candidate: Candidate) -> list[tuple[str, str]]:
        """The kept passages that are not where the seed has them, each after its component."""
        return [(name, passage) for name, passage in self._homes if passage not in candidate.get(name, "")]

    def prose(self, candidate: Candidate) -> str:
        """The component of general advice that may change, or be added. Empty if there is none."""
        present, absent = self.editable(candidate), self.addable
        # An added prompt.md would take the place of Terminus's own advice.
        order = [it for it in (PROMPT, *STANDING) if it in present] + [
            it for it in (*STANDING, PROMPT) if it in absent
        ]
        return next(iter(order), "")


def _as_list(texts: Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _matches(pattern: str, component: str) -> bool:
    """A pattern is of a component's name, of its path, or of a folder above it."""
    path, pattern = path_of(component), pattern.removeprefix("./").rstrip("/")
    return fnmatchcase(component, pattern) or fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*")


def _could_match(pattern: str, component: str) -> bool:
    starts = {_TOOL: ("bin/", "file:bin/"), _SKILL: ("skills/", "skill:", "file:skills/")}
    return _matches(pattern, component) or pattern.startswith(starts.get(component, ()))
