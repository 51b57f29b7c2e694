import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gepa_terminus import HarnessError
from gepa_terminus.harnesses._prompt import hold, show


def test_a_held_prompt_is_shared_and_never_overwritten(tmp_path):
    path, cancelled = tmp_path / "new/prompt.txt", threading.Event()
    cancelled.set()
    with hold(path, "one\r\n", cancelled) as first:
        show(path, "two")
        with hold(path, "one\r\n", cancelled) as same, hold(path, "two", cancelled) as other:
            assert (first, same, other) == (True, True, False)
        show(path, "two")
        assert path.read_bytes() == b"one\r\n"
    show(path, "two")
    assert path.read_text() == "two"


def test_each_thread_finds_its_own_prompt(tmp_path):
    path, never = tmp_path / "prompt.txt", threading.Event()

    def read_under(prompt):
        with hold(path, prompt, never):
            never.wait(0.005)
            return path.read_text()

    prompts = list("abcabcab")
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(read_under, prompts)) == prompts


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(HarnessError, match="Choose another instruction_prompt_path"):
        show(tmp_path / "folder", "text")
