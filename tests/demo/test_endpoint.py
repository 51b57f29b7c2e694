import json
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import openai
import pytest

from gepa_terminus.demo._endpoint import Reply, completion, error, serve

HELLO = [{"role": "user", "content": "Hello there, stand-in."}]


def ask(url, messages=HELLO):
    with openai.OpenAI(base_url=url, api_key="test-key", max_retries=0) as client:
        return client.chat.completions.create(model="any", messages=messages)


def test_text_becomes_a_completion_with_usage():
    with serve(lambda request: "héllo 世界") as url:
        short, long = ask(url), ask(url, HELLO * 10)
    assert short.choices[0].message.content == "héllo 世界"
    assert short.choices[0].finish_reason == "stop"
    assert 0 < short.usage.prompt_tokens < long.usage.prompt_tokens
    assert short.usage.total_tokens == short.usage.prompt_tokens + short.usage.completion_tokens


def test_the_request_has_its_body_key_and_flattened_messages():
    seen = []
    blocks = [{"type": "text", "text": "one "}, {"type": "text", "text": "two"}]
    with serve(lambda request: seen.append(request) or "ok") as url:
        ask(url, [{"role": "user", "content": blocks}, {"role": "assistant", "content": None}])
    [request] = seen
    assert request.api_key == "test-key"
    assert request.body["model"] == "any"
    assert request.messages == [{"role": "user", "content": "one two"}, {"role": "assistant", "content": ""}]


def test_a_completion_can_set_its_ending_usage_and_tool_calls():
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    call = {"id": "1", "type": "function", "function": {"name": "run", "arguments": "{}"}}
    with serve(lambda request: completion(None, "tool_calls", usage, [call])) as url:
        answer = ask(url)
    assert answer.choices[0].finish_reason == "tool_calls"
    assert answer.choices[0].message.tool_calls[0].function.name == "run"
    assert answer.usage.total_tokens == 10


def test_an_error_reaches_the_client_as_a_providers_would():
    with (
        serve(lambda request: error(429, "No credit left.", "insufficient_quota")) as url,
        pytest.raises(openai.RateLimitError, match="No credit left") as raised,
    ):
        ask(url)
    assert raised.value.code == "insufficient_quota"


def test_a_reply_is_sent_as_it_is():
    with serve(lambda request: Reply(502, b"<h1>down</h1>", {"content-type": "text/html"})) as url:
        response = httpx.post(f"{url}/chat/completions", json={"messages": HELLO})
    assert (response.status_code, response.content) == (502, b"<h1>down</h1>")
    assert response.headers["Content-Type"] == "text/html"


def test_a_crash_in_the_script_is_a_server_error_that_names_it():
    with serve(lambda request: 1 / 0) as url, pytest.raises(openai.InternalServerError, match="ZeroDivision"):
        ask(url)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [("chat/completions", b"{", 400), ("chat/completions", b"[]", 400), ("embeddings", b"{}", 404)],
)
def test_other_requests_are_refused(path, body, status):
    with serve(lambda request: "ok") as url:
        assert httpx.post(f"{url}/{path}", content=body).status_code == status


def test_requests_are_answered_concurrently():
    everyone = threading.Barrier(4, timeout=30)
    with serve(lambda request: str(everyone.wait())) as url, ThreadPoolExecutor(4) as pool:
        answers = {answer.choices[0].message.content for answer in pool.map(ask, [url] * 4)}
    assert answers == {"0", "1", "2", "3"}


def test_a_client_that_hangs_up_leaves_no_noise(capfd):
    asked, gone, handlers = threading.Event(), threading.Event(), []

    def respond(request):
        handlers.append(threading.current_thread())
        asked.set()
        gone.wait(30)
        return "too late"

    body = json.dumps({"messages": HELLO})
    with serve(respond) as url:
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.sendall(
                f"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            assert asked.wait(30)
        gone.set()
        handlers[0].join(30)
    assert capfd.readouterr() == ("", "")


def test_the_port_closes_with_the_block():
    with serve(lambda request: "ok") as url:
        ask(url)
    with pytest.raises(openai.APIConnectionError):
        ask(url)
