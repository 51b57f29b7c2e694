"""Whole scripts, as people write them, on the real `tb` with the scripted model."""

import re
import subprocess
import sys
from pathlib import Path

import gepa
import pytest

from gepa_terminus import TerminalBench, TerminusAdapter, write_task
from tests.support.scripted import MODEL, act, flag_task, tasks

pytestmark = pytest.mark.engine

ROOT = Path(__file__).parents[1]
RULE = "every job must leave a file named receipt"
TESTS = f"""
from pathlib import Path

def test_flag_is_set():
    assert Path("/app/flag").exists()

def test_house_rule():
    assert Path("/app/receipt").exists(), "{RULE}"
"""


def respond(request):
    """As the agent it follows what its prompt says. As the reflection it passes on what the feedback says."""
    text = request.messages[0]["content"]
    if rule := re.search(r"test_house_rule: AssertionError: (.*)", text):
        return f"```\nBe careful, and mind that {rule[1]}.\n```"
    return act(request, " ".join(["touch flag", *re.findall(r"a file named (\w+)", text)]) + "\n", done=True)


@pytest.fixture
def dataset(workspace, model):
    model.respond = respond
    for name in "abcd":
        write_task(flag_task(name, tests=TESTS), "tasks")
    return "tasks"


def test_plain_gepa_on_its_defaults_learns_a_rule_from_a_failing_tests_message(dataset):
    adapter = TerminusAdapter(
        n_concurrent=6,
        instruction_prompt_path="prompt-templates/instruction_prompt.txt",
        harness=TerminalBench(dataset),
    )
    result = gepa.optimize(
        seed_candidate={"instruction_prompt": "You are a careful terminal assistant."},
        trainset=tasks("a", "b", "c"),
        valset=tasks("d"),
        adapter=adapter,
        max_metric_calls=8,
        reflection_lm=MODEL,
    )
    assert RULE in result.best_candidate["instruction_prompt"]
    assert result.val_aggregate_scores == [0.25, 1]
    assert RULE in Path("prompt-templates/instruction_prompt.txt").read_text()


def test_the_training_script_saves_the_prompt_and_prints_the_verdict(dataset, workspace):
    script = workspace / "train_terminus.py"
    script.write_bytes((ROOT / script.name).read_bytes())
    (workspace / "prompt-templates").mkdir()
    seed = (ROOT / "prompt-templates/seed_prompt.txt").read_text()
    Path("prompt-templates/seed_prompt.txt").write_text(seed)
    options = ["--dataset", dataset, "--model", MODEL, "--reflection-model", MODEL, "--max-trials", "12"]
    printed = subprocess.check_output([sys.executable, script, *options], text=True, timeout=600)
    assert "solve rate 0% -> 100%" in printed
    assert "% interval" in printed
    assert RULE in Path("prompt-templates/optimized_prompt.txt").read_text()
    assert Path("prompt-templates/seed_prompt.txt").read_text() == seed
