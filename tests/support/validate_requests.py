"""Run by the servers' own Python: checks the bodies on stdin against a server's request type.

Both servers ignore fields that they do not know, so those are reported too.
"""

import json
import sys
from importlib import import_module

MODULES = {
    "vllm": "vllm.entrypoints.openai.chat_completion.protocol",
    "sglang": "sglang.srt.entrypoints.openai.protocol",
}


def problem(kind, body):
    if unknown := set(body) - set(kind.model_fields):
        return f"unknown fields: {sorted(unknown)}"
    try:
        request = kind.model_validate(body)
        for message in request.messages:
            # Pydantic checks an iterable only when it is read.
            list(dict(message).get("tool_calls") or ())
    except Exception as error:
        return str(error)[:500]
    return None


if __name__ == "__main__":
    kind = import_module(MODULES[sys.argv[1]]).ChatCompletionRequest
    print(json.dumps([problem(kind, json.loads(line)) for line in sys.stdin]))
