"""Finds the new prompt in a reflection model's reply."""

import re
from typing import NamedTuple

_THOUGHT_START = re.compile(r"\s*<(think|thinking|reasoning)>", re.I)
_THOUGHT_END = re.compile(r"</(?:think|thinking|reasoning)>", re.I)
_FENCE = re.compile(r"^ {0,3}(`{3,})(?!`)|(?<!`)(`{3,})[ \t]*$", re.M)
_LONG_FENCE = re.compile(r"^ {0,3}`{4,}", re.M)
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
_LANGUAGE = re.compile(r"([\w+-]{0,20})[ \t]*\n")
_PROSE_LANGUAGES = ("", "text", "txt", "plaintext", "markdown", "md", "prompt")
_ANNOUNCEMENT = re.compile(
    r"\b(new|improved|revised|updated|final|here is the) (\w+ )?(prompt|instructions?|skill|version)\b", re.I
)
_COMMENTARY = re.compile(r"\b(the (agent|assistant|model)|prompt|instruction|trial|feedback)s?\b", re.I)
_EXAMPLE = re.compile(r"\b(example|like this|such as|format|template|e\.g)\b", re.I)
_REFUSAL = re.compile(
    r"\W*(?:unfortunately,? |as an ai[\w ]{0,30}, )?(sorry|i(.?m| am) (sorry|afraid|unable|not able)"
    r"|i (apologi[sz]e|can.?t|cannot|won.?t|will not|must decline|refuse))\b",
    re.I,
)
_NO_CHANGE = re.compile(r"\W*(no (changes?|edits?) (is|are|needed)|the current (prompt|text) is)\b", re.I)
_MUSING = re.compile(
    r"\W*((okay|ok|alright|hmm+|wait|so|well)[,.]|let me\b|let.s (analy|look at|see\b)|first,? i\b|i.ll\b"
    r"|i (need|should|will|think|see|notice)\b|we need to|the user (wants|asks|is)|looking at the"
    r"|the (agent|assistant) (failed|did|keeps|ran)\b)",
    re.I,
)
_WORKED_EXAMPLE = re.compile(r"\bTask:[* ]*(\S.{0,400})\n\s{0,9}```\w*\n((?s:.{1,2000}?))```")
_RETELLING = re.compile(r"\b(Task|Trial) \d\b")
_DANGLING = re.compile(r"(,|\b(the|an?|and|or|but|because|which|that|to|of|with|is|was))$")


class Rejected(Exception):
    """A reflection gave no usable candidate. The message completes "because"."""


class Malformed(Rejected):
    """The reply's form was at fault and not its idea, so the same failures are worth asking about again."""


class Broken(Malformed):
    """A script of the reply does not work. The model gets one chance to repair it."""


class _Block(NamedTuple):
    start: int
    end: int
    text: str
    is_code: bool
    introduction: str


def extract_example(reply: str) -> str | None:
    """The worked example in a reply, without the talk around it. None if it holds a fenced prompt instead."""
    reply = _without_thoughts(reply.replace("\r\n", "\n"))
    example = _WORKED_EXAMPLE.search(reply)
    if example and not _NOT_TEXT.search(example[0]):
        return f"Task: {example[1].strip()}\n```bash\n{example[2].strip()}\n```"
    if fenced_text(reply) is None:
        raise Malformed(
            "the reply was not in the form that was asked for" if reply else "the reply was empty"
        )
    return None


def answer_in(reply: str, *, cut_off: bool) -> str:
    """A whole reply, without its reasoning."""
    if cut_off:
        raise Malformed("the reply was cut off by the model's output limit or content filter")
    if damage := _NOT_TEXT.search(reply):
        raise Malformed(f"the reply held {damage[0]!r}, which is not text")
    return _without_thoughts(reply.replace("\r\n", "\n"))


def extract_prompt(reply: str, *, cut_off: bool = False) -> str:
    """The text of the fenced block that holds the prompt, or the whole reply if none does."""
    reply = answer_in(reply, cut_off=cut_off)
    fenced = fenced_text(reply)
    text = (reply if fenced is None else fenced).strip()
    if not text:
        raise Malformed("the reply was empty")
    if _REFUSAL.match(text):
        raise Rejected(f"the reply was a refusal: {text[:100]!r}")
    if fenced is None and _NO_CHANGE.match(text):
        raise Rejected("the text was unchanged")
    if fenced is None and _MUSING.match(text):
        raise Malformed(f"the reply was reasoning, with no finished prompt in it: {text[:100]!r}")
    if fenced is None and _RETELLING.search(text):
        raise Malformed("the reply retold the trials, with no new prompt in it")
    if fenced is None and _DANGLING.search(text[-20:]):
        raise Malformed(f"the reply was cut off in a sentence: {text[-100:]!r}")
    return text


def _without_thoughts(reply: str) -> str:
    end = next((tag for tag in _THOUGHT_END.finditer(reply) if not _is_in_last_block(tag)), None)
    if _THOUGHT_START.match(reply) and not end:
        raise Malformed("the reply was cut off in its reasoning")
    # Some chat templates supply the opening tag. A prompt that speaks of such tags has both, further in.
    opened = _THOUGHT_START.search(reply, 0, end.start()) if end else None
    return reply[end.end() :] if end and (not opened or opened.start() == 0) else reply


def _is_in_last_block(tag: re.Match[str]) -> bool:
    before, after = (
        len(_LONG_FENCE.findall(side)) for side in (tag.string[: tag.start()], tag.string[tag.end() :])
    )
    return before % 2 == 1 and after < 2


def fenced_text(reply: str) -> str | None:
    inline = list(re.finditer(r"`{3,}", reply))
    fences = inline if len(inline) == 2 else list(_FENCE.finditer(reply))
    longest = max((fence[0].count("`") for fence in fences), default=0)
    fences = [fence for fence in fences if fence[0].count("`") == longest]
    if len(fences) % 2:
        raise Malformed("the reply was cut off inside a code fence")
    if longest > 3:  # As asked for.
        if any(re.match(r"\w", reply[closer.end() :]) for closer in fences[1::2]):
            raise Malformed("the reply nested fences of one length, so the outer one must be longer")
        return _block(reply, *fences[-2:]).text
    blocks = [block for block in _outer_blocks(reply, fences) if not block.is_code]
    if announced := [block for block in blocks if _ANNOUNCEMENT.search(block.introduction)]:
        return announced[-1].text
    if not blocks:
        return None
    # What remains is a prompt with commentary around it, or an unfenced prompt with an example inside.
    block = max(reversed(blocks), key=lambda block: len(block.text))
    around = (reply[: block.start] + reply[block.end :]).strip()
    is_prose = re.search(r"[a-z]{2}[.!](\s|$)", block.text) or len(block.text.split()) > 12
    looks_like_example = _EXAMPLE.search(block.introduction) or (
        not is_prose and len(around) > len(block.text)
    )
    is_prompt = not looks_like_example or (is_prose and _COMMENTARY.search(around))
    return block.text if is_prompt else None


def _block(reply: str, opener: re.Match[str], closer: re.Match[str]) -> _Block:
    body = reply[opener.end() : closer.start()]
    language = _LANGUAGE.match(body)
    return _Block(
        opener.start(),
        closer.end(),
        text=body[language.end() :] if language else body,
        is_code=bool(language and language[1].lower() not in _PROSE_LANGUAGES),
        introduction=_line_before(reply, opener),
    )


def _outer_blocks(reply: str, fences: list[re.Match[str]]) -> list[_Block]:
    """gepa's convention nests fences of one length. An inner one opens with a language, or after a colon."""
    blocks: list[_Block] = []
    opened: list[re.Match[str]] = []
    for place, fence in enumerate(fences):
        language = _LANGUAGE.match(reply, fence.end())
        opens_inner = (language and language[1]) or _line_before(reply, fence).endswith(":")
        if not opened or (len(opened) == 1 and opens_inner and len(fences) - place > 2):
            opened.append(fence)
        elif (opener := opened.pop()) and not opened:
            blocks.append(_block(reply, opener, fence))
    # A prompt that fills the reply may hold bare fences that seem to end one block and start another.
    whole = fences and not (reply[: fences[0].start()] + reply[fences[-1].end() :]).strip()
    if whole and not any(block.is_code or _ANNOUNCEMENT.search(block.introduction) for block in blocks):
        return [_block(reply, fences[0], fences[-1])]
    return blocks


def _line_before(reply: str, fence: re.Match[str]) -> str:
    return reply[max(fence.start() - 300, 0) : fence.start()].rstrip().rpartition("\n")[2]
