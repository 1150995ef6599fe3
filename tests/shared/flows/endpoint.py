"""A local chat endpoint."""

import json
from contextlib import contextmanager

from tests.web import in_turn, serve


def completion(reply):
    if isinstance(reply, int):
        return reply, {}, json.dumps({"error": {"message": "no"}})
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": reply}}
    return 200, {"Content-Type": "application/json"}, json.dumps({"choices": [choice]})


@contextmanager
def model_saying(monkeypatch, *replies):
    """Each in turn, and then the last again. A number is an HTTP status."""
    with serve(in_turn(*map(completion, replies))) as site:
        monkeypatch.setenv("MEDALLION_MODEL_URL", f"{site.url}/v1")
        monkeypatch.setenv("MEDALLION_MODEL", "scripted")
        yield site
