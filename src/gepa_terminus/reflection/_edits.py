"""Reads the edits of files in a reflection model's reply, and applies them."""

import re
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from gepa_terminus._folder import STANDING, component_of, path_of
from gepa_terminus.reflection._reply import Malformed
from gepa_terminus.task import Candidate

LONG_FILE_CHARS = 3000
"""A longer file is edited in place. A model that rewrites one drops parts of it unasked."""

_HEADING = re.compile(r"[#*`>\d. -]{0,8}(WRITE|APPEND|REPLACE|DELETE)[*`: ]+(?:\./)?(\S.{0,200}?)[*`: ]*")
_FENCE = re.compile(r" {0,3}(`{3,})[\w+-]{0,20}\s*")
_BLOCKS = {"WRITE": 1, "APPEND": 1, "REPLACE": 2, "DELETE": 0}


class FileEdit(NamedTuple):
    verb: str
    path: str
    blocks: list[str]


def edits_in(reply: str) -> list[FileEdit]:
    """Each heading outside a fence, with the fenced blocks that follow it."""
    edits: list[FileEdit] = []
    lines = iter(reply.split("\n"))
    for line in lines:
        if heading := _HEADING.fullmatch(line):
            edits.append(FileEdit(heading[1], heading[2], []))
        elif fence := _FENCE.fullmatch(line):
            block = _block(lines, fence[1], must_close=bool(edits))
            if edits:
                edits[-1].blocks.append(block)
    for verb, path, blocks in edits:
        if len(blocks) != _BLOCKS[verb]:
            raise Malformed(
                f"{verb} {path} had {len(blocks)} fenced blocks after it, and takes {_BLOCKS[verb]}, each "
                "between lines of four backticks"
            )
    return edits


def _block(lines: Iterator[str], fence: str, *, must_close: bool) -> str:
    block: list[str] = []
    for line in lines:
        if line.strip() == fence:
            return "\n".join(block)
        block.append(line)
    if must_close:
        raise Malformed("the reply was cut off inside a code fence")
    return ""


def edited(candidate: Candidate, edits: list[FileEdit]) -> dict[str, str]:
    """The candidate after the edits, in their order. Raises `Malformed` if one cannot be applied."""
    files, names = dict(candidate), {path_of(name): name for name in candidate}
    for verb, path, blocks in edits:
        name = names.get(path) or component_of(path)
        if verb in ("REPLACE", "DELETE") and name not in files:
            raise Malformed(f"there is no file {path} for {verb}")
        old = files.get(name, "")
        if verb == "DELETE":
            del files[name]
        elif verb == "REPLACE":
            if (times := old.count(blocks[0]) if blocks[0] else 0) != 1:
                raise Malformed(f"the passage to replace is in {path} {times} times, and must be there once")
            files[name] = old.replace(blocks[0], blocks[1])
        elif not blocks[0].strip():
            raise Malformed(f"the text for {path} was empty")
        elif verb == "APPEND" and old:
            files[name] = f"{old.removesuffix('\n')}\n{blocks[0]}\n"
        elif len(candidate.get(name, "")) > LONG_FILE_CHARS:
            raise Malformed(f"{path} is too long to rewrite, so it takes REPLACE or APPEND")
        else:
            files[name] = f"{blocks[0]}\n"
    # CLAUDE.md is often a link to AGENTS.md. Were only one edited, the agent would get both versions.
    for name, twin in permutations(candidate.keys() & files.keys() & set(STANDING), 2):
        if candidate[name] == candidate[twin] == files[twin]:
            files[twin] = files[name]
    return files
