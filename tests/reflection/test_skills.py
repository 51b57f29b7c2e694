import json

import pytest

from gepa_terminus.reflection._records import describe_use, records_for, trajectory_of
from gepa_terminus.trial import Transcript, Trial

SKILL = """\
---
name: git-tips
description: For work in a git repository.
---
Lost commits are usually still in the reference log.
```bash
# First look.
git reflog
git cherry-pick HASH
```
Finish with `git status`.
"""


def conversation(*contents):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(contents)]


@pytest.mark.parametrize(
    ("action", "seen"),
    [
        ("cat /skills/git-tips/SKILL.md", ""),
        ('Skill {"skill": "git-tips"}', ""),
        ('skill_view {"name": "git-tips"}', ""),
        ("cat /skills/*/*", SKILL.replace("reference", "refer\nence")),
    ],
)
def test_an_opened_skill_is_told_with_its_turn_and_the_commands_that_followed(action, seen):
    use = describe_use(
        "git-tips", SKILL, conversation("Task", "ls", "", action, seen, "git reflog | head", "")
    )
    assert use.startswith("The agent opened the skill git-tips on turn 2 of 3.")
    assert "went on to use `git reflog`." in use
    assert "did not use `git cherry-pick HASH`, `git status`." in use


@pytest.mark.parametrize(
    "action", ["git reflog", "cat /skills/more-git-tips/SKILL.md", "git-tips looks useless"]
)
def test_being_listed_or_named_is_not_being_opened(action):
    listing = "<description>For work in a git repository.</description> /skills/git-tips/SKILL.md"
    assert "never opened the skill git-tips" in describe_use(
        "git-tips", SKILL, conversation(listing, action, "")
    )


def test_a_skill_in_the_opening_and_a_missing_log_are_told_apart():
    assert "given the whole skill" in describe_use("git-tips", SKILL, conversation(SKILL, "git status"))
    assert "nothing shows whether" in describe_use("git-tips", SKILL, [])


def test_only_a_skills_record_has_its_use():
    candidate = {"instruction_prompt": "Be careful.", "skill:git-tips": SKILL}
    transcript = Transcript(messages=conversation("Task", "cat git-tips/SKILL.md"))
    trajectory = trajectory_of(Trial(task_id="t", outcome="failed", transcript=transcript), candidate)
    trajectories = json.loads(json.dumps([trajectory]))
    [for_skill], [for_prompt] = (records_for(name, candidate, trajectories) for name in reversed(candidate))
    assert for_skill.pop("Skill Use").endswith("on turn 1 of 1. It took no turn after that.")
    assert for_skill == for_prompt
