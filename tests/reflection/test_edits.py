"""Edits of files in a reflection model's reply."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus.reflection._edits import edited, edits_in
from gepa_terminus.reflection._reply import Malformed

FILES = {"file:CLAUDE.md": "One.\nTwo.\nTwo.\n", "file:long.md": "word\n" * 1000, "file:start.sh": "ls\n"}
PIECES = ["WRITE a", "REPLACE CLAUDE.md", "DELETE start.sh", "APPEND a", "```", "```bash", "One.", "", " x"]


def apply(reply):
    return edited(FILES, edits_in(reply))


def test_one_reply_may_touch_several_files():
    reply = """I saw:
```
DELETE long.md
```
### REPLACE `CLAUDE.md`
````
One.
````
becomes
````markdown
Run:
```bash
tool
```
````
**WRITE ./skills/a/SKILL.md**
```
Hello.
```
1. APPEND long.md:
````
end
````
DELETE start.sh
"""
    assert apply(reply) == {
        "file:CLAUDE.md": "Run:\n```bash\ntool\n```\nTwo.\nTwo.\n",
        "file:long.md": FILES["file:long.md"] + "end\n",
        "skill:a": "Hello.\n",
    }


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ("REPLACE CLAUDE.md\n````\nTwo.\n````\n````\nx\n````", "2 times"),
        ("REPLACE CLAUDE.md\n````\nThree.\n````\n````\nx\n````", "0 times"),
        ("REPLACE CLAUDE.md\n````\nOne.\n````", "takes 2"),
        ("WRITE long.md\n````\nShort.\n````", "too long to rewrite"),
        ("WRITE bin/a\n````\nls", "cut off"),
        ("DELETE finish.md", "no file finish.md"),
    ],
)
def test_an_edit_that_cannot_be_applied_says_why(reply, complaint):
    with pytest.raises(Malformed, match=complaint):
        apply(reply)


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("\n".join).filter(str.strip))
def test_whatever_is_inside_a_longer_fence_is_the_files_text(text):
    assert apply(f"WRITE notes.md\n````\n{text}\n````") == FILES | {"file:notes.md": f"{text}\n"}


@given(st.lists(st.sampled_from([*PIECES, "````"])).map("\n".join))
def test_any_reply_is_malformed_or_leaves_unnamed_files_alone(reply):
    with suppress(Malformed):
        assert apply(reply)["file:long.md"] == FILES["file:long.md"]
