"""Providers' errors, and a loopback server that gives them on any provider's route."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from gepa_terminus.demo._endpoint import Reply, error

_LINES = (Path(__file__).parents[1] / "recorded/provider-errors.jsonl").read_text().splitlines()
_CLAUDE = "anthropic/claude-sonnet-4-5"
_OTHERS = [
    ("413 from a proxy", "openai/local", 413, b"<html>nginx</html>", "context_overflow"),
    ("413 that litellm calls 400", _CLAUDE, 413, b"No.", "context_overflow"),
    ("firewall", _CLAUDE, 403, b"<html>Sorry, you have been blocked</html>", "provider"),
    (
        "llama_cpp.server",
        "openai/local",
        500,
        "Requested tokens (9000) exceed context window of 8192",
        "context_overflow",
    ),
    (
        "vllm max_model_len",
        "hosted_vllm/q",
        400,
        "Prompt of 40000 exceeds max_model_len 32768",
        "context_overflow",
    ),
    ("402 in other words", "openai/local", 402, "Bitte Guthaben aufladen.", "no_credit"),
    ("403 in other words", "openai/local", 403, "Dieser Zugang ist gesperrt.", "bad_key"),
    ("429 in other words", "openai/local", 429, "Bitte warten.", "rate_limit"),
    (
        "quota by its code alone",
        "openai/local",
        429,
        error(429, "Nein.", "insufficient_quota").body,
        "no_credit",
    ),
    ("outage that names a model", "openai/local", 503, "Unknown model state, restarting.", "provider"),
]

CASES = {case["name"]: case for case in map(json.loads, _LINES)} | {
    name: {"model": model, "status": status, "body": body, "headers": {}, "expected": expected}
    for name, model, status, body, expected in _OTHERS
}


def reply_of(case):
    if isinstance(case["body"], str):
        return error(case["status"], case["body"])
    return Reply(case["status"], case["body"], case["headers"])


def refusing_format(respond, status=500, message="response_format.type: Input should be 'json_object'"):
    """A model whose server takes no JSON schema."""
    return lambda request: error(status, message) if request.body.get("response_format") else respond(request)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        reply = self.server.reply
        payload = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(payload)} | reply.headers
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


@contextmanager
def any_route():
    """A server that answers each POST with its `reply`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
