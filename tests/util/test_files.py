import os

import pytest

from gepa_terminus._util import files
from gepa_terminus._util.files import read_json, read_text, seconds_between


def test_a_large_text_gives_its_end_and_a_large_object_nothing(tmp_path, monkeypatch):
    (tmp_path / "file").write_text('{"a": "long text"}')
    assert read_json(tmp_path, "file") == {"a": "long text"}
    monkeypatch.setattr(files, "MAX_JSON_BYTES", 6)
    assert (read_text(tmp_path, "file", 6), read_json(tmp_path, "file")) == ('text"}', {})


@pytest.mark.parametrize("name", ["link", "up/private", "../private", "pipe", ".", "absent", "\0", "x" * 300])
def test_only_plain_files_below_the_folder_are_read(tmp_path, name):
    trial = tmp_path / "trial"
    trial.mkdir()
    (tmp_path / "private").write_text('{"a": 1}')
    (trial / "link").symlink_to(tmp_path / "private")
    (trial / "up").symlink_to(tmp_path)
    os.mkfifo(trial / "pipe")
    assert (read_text(trial, name), read_json(trial, name)) == ("", {})


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"a": ', b"\xff\xfe\xfd", b"[" * 100_000], ids=range(5))
def test_anything_but_an_object_is_empty(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert read_json(tmp_path, "file") == {}


def test_times_may_be_missing_or_mixed():
    assert seconds_between("2025-01-01T00:00:00Z", "2025-01-01T01:01:00+01:00") == 60
    assert seconds_between(None, "2025-01-01") is None
    assert seconds_between("2025-01-01T00:00:00Z", "2025-01-01T00:00:00") is None
