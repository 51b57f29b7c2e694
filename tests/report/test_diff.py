from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus.report._diff import changes, diff

lines = st.lists(st.text("ab <", max_size=12), max_size=6).map(lambda some: "".join(f"{x}\n" for x in some))


@given(lines, lines)
def test_the_pieces_spell_both_texts(before, after):
    pieces = diff(before, after)
    assert "".join(text for kind, text in pieces if kind != "ins") == before
    assert "".join(text for kind, text in pieces if kind != "del") == after


def test_a_reworded_line_shows_only_its_changed_word():
    changed = [
        piece for piece in diff("Check your work twice.", "Check your code twice.") if piece[0] != "same"
    ]
    assert changed == [("del", "work"), ("ins", "code")]


def test_a_long_unchanged_stretch_is_folded():
    text = "".join(f"Rule {number}.\n" for number in range(20))
    assert ("gap", "16 unchanged lines") in diff(text, f"{text}One more.")


def test_files_are_added_deleted_and_edited_even_if_empty():
    before = {"file:a": "one\n", "file:b": "", "file:same": "x"}
    after = {"file:a": "two\n", "file:c": "", "file:same": "x"}
    assert [change[:2] for change in changes(before, after)] == [
        ("file:a", "edited"),
        ("file:b", "deleted"),
        ("file:c", "added"),
    ]
