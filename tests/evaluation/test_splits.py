from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import split_tasks
from gepa_terminus.task import TaskInfo, family_of
from tests.support.fake_harness import FakeHarness


def harness_of(infos):
    harness = FakeHarness(None)
    harness.infos = {info.task_id: info for info in infos}
    return harness


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=3, max_size=40), st.integers(0, 9))
def test_every_task_lands_once_with_its_variants(families, seed):
    infos = [
        TaskInfo(task_id=f"t{number}{suffix}", category=category)
        for number, (category, varied) in enumerate(families)
        for suffix in ["", ".easy", ".hard"][: 3 if varied else 1]
    ]
    split = split_tasks(harness_of(infos), "m", seed=seed)
    assert split == split_tasks(harness_of(infos[::-1]), "m", seed=seed)
    assert all(split)
    assert sorted(task.task_id for part in split for task in part) == sorted(info.task_id for info in infos)
    assert sum(len({family_of(task.task_id) for task in part}) for part in split) == len(families)


def test_each_set_gets_its_share_of_each_category_and_difficulty():
    infos = [
        TaskInfo(task_id=f"{c}{d}-{n}", category=c, difficulty=d)
        for c in "abc"
        for d in "eh"
        for n in range(10)
    ]
    splits = [split_tasks(harness_of(infos), "m", seed=seed) for seed in (0, 1)]
    assert splits[0] != splits[1]
    for part, share in zip(splits[0], (3, 3, 4), strict=True):
        assert set(Counter(task.task_id[:2] for task in part).values()) == {share}


def test_a_version_number_is_no_variant():
    assert [family_of(name) for name in ("a.hard", "windows-3.11")] == ["a", "windows-3.11"]


def test_too_few_tasks_are_refused():
    with pytest.raises(ValueError, match="too few"):
        split_tasks(harness_of([TaskInfo(task_id="a"), TaskInfo(task_id="a.easy")]), "m")
