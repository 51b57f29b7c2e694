import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import read_skills, write_skills
from gepa_terminus._skills import front_matter

SKILL = "---\nname: notes\ndescription: Keep notes.\n---\n{braces} 世界\n"


def test_a_library_written_from_one_candidate_seeds_the_next(tmp_path):
    write_skills({"instruction_prompt": "Not a skill.", "skill:notes": SKILL}, tmp_path / "library/nested")
    assert read_skills(tmp_path / "library") == {"skill:notes": SKILL}


@given(st.text() | st.text().map(lambda header: f"---\n{header}\n---\nBody"))
def test_any_text_is_written_whole_and_can_be_listed(tmp_path_factory, text):
    [folder] = write_skills({"skill:notes": text}, tmp_path_factory.getbasetemp() / "any-skill")
    written = (folder / "SKILL.md").read_bytes().decode()
    assert written.endswith(text)
    assert front_matter(written)["name"] == "notes"


def test_an_empty_or_ambiguous_library_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no skills"):
        read_skills(tmp_path)
    for shelf in ("a", "b"):
        write_skills({"skill:notes": SKILL}, tmp_path / shelf)
    with pytest.raises(ValueError, match="a name of its own"):
        read_skills(tmp_path)


@pytest.mark.parametrize(
    ("typed", "description"),
    [
        (f"\ufeff{SKILL}", "Keep notes."),
        (SKILL.replace("\n", "\r\n"), "Keep notes."),
        (SKILL.replace("---", "--- "), "Keep notes."),
        (f"\n{SKILL}", "Keep notes."),
        (SKILL.replace("name: notes\n", ""), "Keep notes."),
        (SKILL.replace("Keep notes.", 'Use when: "é" is\n  asked for.'), 'Use when: "é" is asked for.'),
        (SKILL.replace("Keep notes.", "[beta] Keep notes.\nhint: a: b"), "[beta] Keep notes."),
    ],
)
def test_a_skill_keeps_its_description_however_it_was_typed(tmp_path, typed, description):
    (tmp_path / "read/notes").mkdir(parents=True)
    (tmp_path / "read/notes/SKILL.md").write_bytes(typed.encode())
    [folder] = write_skills({"skill:notes": typed}, tmp_path / "written")
    read = read_skills(tmp_path / "read")["skill:notes"]
    assert (folder / "SKILL.md").read_bytes().decode() == read
    assert front_matter(read) == {"name": "notes", "description": description}
    assert read.endswith("\n---\n{braces} 世界\n")
