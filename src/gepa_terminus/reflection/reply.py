"""Finds the new prompt in a reflection model's reply."""

import re

_THOUGHT_START = re.compile(r"\s*<(think|thinking|reasoning)>", re.I)
_THOUGHT_END = re.compile(r"</(?:think|thinking|reasoning)>", re.I)
_FENCE = re.compile(r"^ {0,3}(`{3,})(?!`)|(?<!`)(`{3,})[ \t]*$", re.M)
_ANNOUNCEMENT = re.compile(
    r"\b(new|improved|revised|updated|final|here)\b.{0,60}\b(prompt|instruction|skill|text|version)", re.I
)
_DANGLING = re.compile(r"(,|\b(the|an?|and|or|but|because|which|that|to|of|with|is|was))$")
_LANGUAGE = re.compile(r"[\w+-]{0,20}[ \t]*\n")
_REFUSAL = re.compile(
    r"\W*(sorry|i(.?m| am) (sorry|afraid|unable|not able)|i apologi[sz]e"
    r"|unfortunately|i (can.?t|cannot|won.?t|will not|must decline|refuse))\b",
    re.I,
)
_MUSING = re.compile(
    r"\W*(okay|ok|alright|hmm+|wait|so,|well,|let me|let.?s|first,? i|i (need|should|will|think|see|notice)"
    r"|i.ll|we need to|the user (wants|asks|is)|looking at|the (agent|assistant) (failed|did|keeps))\b",
    re.I,
)


class Rejected(Exception):
    """A reflection gave no usable candidate. The message completes "because"."""


def extract_prompt(reply: str) -> str:
    """The text of the reply's outer code fence, or the whole reply if it has none."""
    reply = _without_thoughts(reply.replace("\r\n", "\n"))
    fenced = _fenced_text(reply)
    text = (reply if fenced is None else fenced).strip()
    if not text:
        raise Rejected("the reply was empty")
    if _REFUSAL.match(text):
        raise Rejected(f"the reply was a refusal: {text[:100]!r}")
    if fenced is None and _MUSING.match(text):
        raise Rejected(f"the reply was reasoning, with no finished prompt in it: {text[:100]!r}")
    if fenced is None and _DANGLING.search(text[-20:]):
        raise Rejected(f"the reply was cut off in a sentence: {text[-100:]!r}")
    return text


def _without_thoughts(reply: str) -> str:
    end = _THOUGHT_END.search(reply)
    if _THOUGHT_START.match(reply) and not end:
        raise Rejected("the reply was cut off in its reasoning")
    # Some chat templates supply the opening tag. A prompt that speaks of such tags has both, further in.
    opened = _THOUGHT_START.search(reply, 0, end.start()) if end else None
    return reply[end.end() :] if end and (not opened or opened.start() == 0) else reply


def _fenced_text(reply: str) -> str | None:
    inline = list(re.finditer(r"(`{3,})", reply))
    fences = inline if len(inline) == 2 else list(_FENCE.finditer(reply))
    if not fences:
        return None
    longest = max(len(fence[0].strip()) for fence in fences)
    fences = [fence for fence in fences if len(fence[0].strip()) == longest]
    if len(fences) % 2:
        raise Rejected("the reply was cut off inside a code fence")
    announced = [fence for fence in fences[::2] if _ANNOUNCEMENT.search(_line_before(reply, fence))]
    opener = announced[-1] if announced else fences[-2] if longest > 3 else fences[0]
    body = reply[opener.end() : fences[-1].start()]
    language = _LANGUAGE.match(body)
    around = (reply[: opener.start()] + reply[fences[-1].end() :]).strip()
    # An unfenced prompt may hold examples in fences of their own, and none of those is the prompt.
    first_block = reply[opener.end() : fences[fences.index(opener) + 1].start()]
    nested = len(fences) > 2 and _names_code(reply[fences[1].end() :].partition("\n")[0])
    example = _names_code(language[0] if language else "") or (
        not nested and _is_example(first_block, around)
    )
    if around and example and not announced and longest == 3:
        return None
    return body[language.end() :] if language else body


def _line_before(reply: str, fence: re.Match[str]) -> str:
    return reply[max(fence.start() - 300, 0) : fence.start()].rstrip().rpartition("\n")[2]


def _names_code(language: str) -> bool:
    return language.strip().lower() not in ("", "text", "txt", "plaintext", "markdown", "md", "prompt")


def _is_example(body: str, around: str) -> bool:
    """It is a few commands, in less room than the text around it."""
    reads_as_prose = re.search(r"[a-z]{2}[.!](\s|$)", body) or len(body.split()) > 12
    return len(around) > len(body) and not reads_as_prose
