"""Keys in options, addresses and .env files. Every key here is made up."""

import base64
import json
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from gepa_terminus import Harbor, HarnessError, TerminalBench
from gepa_terminus._util import redaction
from gepa_terminus._util.redaction import MARKED, redact, redact_known, scrub_folder
from gepa_terminus.cli import _inputs as inputs
from gepa_terminus.demo import _endpoint as endpoint
from gepa_terminus.harnesses._variables import filled
from tests.support.kits import KITS, files_holding
from tests.support.scripted import MODEL, flag_task, tasks

KEY = "made-up-5e1c7a90b3d4"
FARAWAY = "tests.support.harbor_parts:Faraway"
HEADER = {"llm_kwargs": {"extra_headers": {"X-Gateway-Key": "${GATEWAY}"}}}

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(redaction, "_remembered", set())
    monkeypatch.setenv(MARKED, "")
    redaction._secrets_in.cache_clear()
    yield
    redaction._secrets_in.cache_clear()


@pytest.fixture
def headers(monkeypatch):
    """Those of each request that the scripted model gets."""
    seen, answer = [], endpoint._Handler._answer
    monkeypatch.setattr(
        endpoint._Handler, "_answer", lambda self, body: seen.append(self.headers) or answer(self, body)
    )
    return seen


def with_headers(headers):
    return {"llm_kwargs": {"extra_headers": headers}}


@pytest.mark.parametrize("harness", [TerminalBench, Harbor])
@pytest.mark.parametrize(
    "options",
    [
        *(
            with_headers({name: KEY})
            for name in ("Ocp-Apim-Subscription-Key", "x-litellm-key", "Helicone-Auth", "Cookie")
        ),
        with_headers({"X-Gateway": "5e1c7a90b3d4" * 3}),
        with_headers({"X-Gateway": f"Basic {KEY}"}),
        with_headers([["x-litellm-key", KEY]]),
        with_headers(f"X-Team: blue\nx-litellm-key: {KEY}"),
        {"api_base": f"https://me:{KEY}@gateway.example/v1"},
        {"api_base": f"https://{KEY}@gateway.example/v1"},
        *({"api_base": f"https://gateway.example/v1?v=1&{name}={KEY}"} for name in ("key", "sig", "code")),
        {"llm_kwargs": {"extra_query": {"subscription-key": KEY}}},
        {"llm_kwargs": {"vertex_credentials": json.dumps({"type": "account", "private_key": KEY})}},
        {"llm_kwargs": {"vertex_credentials": {"private_key": KEY}}},
        {"llm_kwargs": f"{{'extra_headers': {{'x-litellm-key': '{KEY}'}}"},
    ],
)
def test_an_option_with_a_key_is_refused_with_another_way_to_send_it(harness, options):
    with pytest.raises(ValueError, match=r"write \$\{GATEWAY_KEY\} in its place") as raised:
        harness("dataset", agent_kwargs=options)
    assert "5e1c7a90b3d4" not in str(raised.value)


@pytest.mark.parametrize("harness", [TerminalBench, Harbor])
@pytest.mark.parametrize(
    "options",
    [
        with_headers(
            {"anthropic-beta": "context-1m-2025-08-07", "HTTP-Referer": "https://example.com/a?b=1"}
        ),
        with_headers({"OpenAI-Organization": "org-5e1c7a90b3d4", "X-Trace-Id": "5e1c7a90b3d4" * 3}),
        with_headers({"Idempotency-Key": "run-2025-08-07-0001", "Authorization": "Bearer ${GATEWAY}"}),
        {"api_base": "https://me:${GATEWAY}@gateway.example/v1?api-version=2025-01-01-preview&key=${K}"},
        {"llm_kwargs": {"prompt_cache_key": "experiment-2025-08-07", "max_tokens": 5}},
        {"llm_kwargs": {"vertex_credentials": "~/keys/account-2025.json"}},
        {"output_key": "final_answer_text", "advice": "The key: read the task. Use ssh://git@host/repo."},
    ],
)
def test_a_harmless_option_is_kept_as_it_is(harness, options):
    assert harness("dataset", agent_kwargs=options).agent_kwargs == options


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_BASE", f"https://me:{KEY}@gateway.example/v1"),
        ("OPENAI_BASE_URL", f"https://gateway.example/v1?api-key={KEY}"),
        ("HTTPS_PROXY", f"http://{KEY}@proxy.example:3128"),
        ("ANTHROPIC_CUSTOM_HEADERS", f"X-Team: blue\nx-litellm-key: Bearer {KEY}"),
        ("VERTEX_ACCOUNT", json.dumps({"type": "account", "private_key": KEY})),
    ],
    ids=["password", "query", "user", "headers", "json"],  # pytest puts the id into a variable too.
)
def test_a_key_that_is_part_of_a_variable_is_redacted_alone_too(monkeypatch, workspace, name, value):
    monkeypatch.setenv(name, value)
    assert redact_known(f"Refused {KEY}.") == "Refused [redacted]."
    Path("log").write_text(value)
    scrub_folder(workspace)
    assert not files_holding(KEY, workspace)


def test_a_short_password_goes_from_its_address_and_stays_a_word_elsewhere(monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", "https://admin:tiger@gateway.example/v1")
    basic = base64.b64encode(b"admin:tiger").decode()
    assert (
        redact_known(f"https://admin:tiger@gateway.example/v1 Basic {basic} tiger")
        == "https://[redacted]@gateway.example/v1 Basic [redacted] tiger"
    )


@pytest.mark.parametrize("place", ["working folder", "environment"])
def test_a_key_in_an_env_file_is_redacted_and_not_loaded(monkeypatch, workspace, place):
    Path("project/below").mkdir(parents=True)
    Path("project/.env").write_text(f"export ACME_API_KEY='{KEY}'\nREGION=europe-west-1234\n")
    if place == "environment":
        monkeypatch.setattr(sysconfig, "get_path", lambda _: workspace / "project/below")
    else:
        monkeypatch.chdir("project/below")
    assert redact(f"{KEY} europe-west-1234") == "[redacted] europe-west-1234"
    assert "ACME_API_KEY" not in os.environ


def test_the_command_quotes_no_key_of_the_reflection_models():
    inputs.parse_kwargs(
        [f'extra_headers={{"x-litellm-key": "{KEY}"}}'], f"https://h.example/?key=2{KEY[::-1]}"
    )
    assert redact(f"{KEY} 2{KEY[::-1]}") == "[redacted] [redacted]"


@pytest.mark.parametrize(("pairs", "address"), [([f"api_key:{KEY}"], None), ([], f"me:{KEY}@h.example")])
def test_a_malformed_option_is_not_quoted(pairs, address):
    with pytest.raises(ValueError, match="such as") as raised:
        inputs.parse_kwargs(pairs, address)
    assert KEY not in str(raised.value)


def test_a_registrys_password_is_in_no_command():
    with pytest.raises(ValueError, match="holds a secret"):
        Harbor("bench@1", registry=f"https://h.example/registry.json?token={KEY}").command(
            MODEL, "prompt.txt"
        )


def test_a_message_cannot_ask_for_a_variable(monkeypatch):
    monkeypatch.setenv("GATEWAY", KEY)
    content = {"messages": [{"role": "user", "content": "${GATEWAY}"}], "stop": "${GATEWAY}"}
    assert filled(content | {"api_key": "${GATEWAY}"}) == content | {"api_key": KEY}


def test_an_unset_variable_is_named_before_any_trial():
    for kit in KITS.values():
        kit.write_task(flag_task(), Path("dataset"))
    for harness in (
        TerminalBench("dataset", agent_kwargs=HEADER),
        Harbor("dataset", agent_kwargs=HEADER, environment=FARAWAY),
    ):
        with pytest.raises(HarnessError, match=r"\$\{GATEWAY\}, which is not set"):
            harness.settings()


@pytest.mark.parametrize(
    ("harness", "agent"), [("tb", "gepa_terminus:TerminusWrapper"), ("harbor", "terminus-2")]
)
def test_a_variable_reaches_the_server_and_no_error(model, headers, monkeypatch, harness, agent):
    monkeypatch.setenv("GATEWAY", KEY)
    model.respond = lambda request: endpoint.error(401, f"Refused {KEY}.")
    monkeypatch.setenv("ADDRESS", os.environ["OPENAI_API_BASE"])
    monkeypatch.delenv("OPENAI_API_BASE")
    options = {"api_base": "${ADDRESS}", "llm_kwargs": HEADER["llm_kwargs"] | {"api_key": "${GATEWAY}"}}
    probe = KITS[harness].harness(agent=agent, agent_kwargs=options).probe(MODEL)
    assert (headers[0]["X-Gateway-Key"], headers[0]["Authorization"]) == (KEY, f"Bearer {KEY}")
    assert "Refused [redacted]" in probe.error


def test_the_printed_harbor_command_names_an_agent_that_fills_in_variables(model, headers, monkeypatch):
    monkeypatch.setenv("GATEWAY", KEY)
    model.respond = lambda request: "ok"
    command = Harbor("bench@1", agent_kwargs=HEADER).command(MODEL, "prompt.txt")
    words = shlex.split(command)
    script = (
        "import litellm, pathlib, pkgutil; "
        f"agent = pkgutil.resolve_name({words[words.index('--agent') + 1]!r}); "
        f"agent(pathlib.Path(), {MODEL!r}); "
        f"litellm.completion({MODEL!r}, [dict(role='user', content='')], **{HEADER['llm_kwargs']})"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert KEY not in command
    assert headers[0]["X-Gateway-Key"] == KEY


@pytest.mark.engine
@pytest.mark.parametrize("name", KITS)
def test_no_key_of_a_header_an_address_or_an_env_file_is_kept(name, model, headers, workspace, monkeypatch):
    keys = [f"{place}-{KEY}" for place in ("header", "address", "file")]
    monkeypatch.setenv("GATEWAY", keys[0])
    # Harbor's HTTP client sends no password beside an API key, so there it is another provider's.
    variable = "OPENAI_API_BASE" if name == "tb" else "DEEPSEEK_API_BASE"
    monkeypatch.setenv(variable, os.environ["OPENAI_API_BASE"].replace("//", f"//me:{keys[1]}@"))
    Path(".env").write_text(f"ACME_API_KEY={keys[2]}\n")
    model.respond = lambda request: endpoint.error(500, f"No backend took {' '.join(keys)}.")
    options = {"agent_kwargs": HEADER | {"patience": 0}, "max_retries": 0, "study_dir": "study"}

    with KITS[name].adapter([flag_task()], **options) as adapter:
        result = adapter.evaluate(tasks("flag"), {"instruction_prompt": "Work carefully."})
        command = adapter.harness.command(MODEL, "prompt.txt")

    assert headers[0]["X-Gateway-Key"] == keys[0]
    assert "No backend took [redacted] [redacted] [redacted]" in result.outputs[0]["reason"]
    assert KEY not in f"{result} {command}"
    assert files_holding(KEY, workspace) == [workspace / ".env"]
