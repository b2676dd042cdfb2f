"""Asks a model through the real router, without a session."""

import json

from abhed.core.messages import Options, UserMessage
from abhed.core.secrets import Secrets
from abhed.core.settings.load import load_config
from abhed.inference.router import Router
from abhed.tools.tool import spec
from tests.support.model_server import Raw, sse

READ = spec("read", "Read a file.", path=("string", ""))


class Heard:
    def __init__(self):
        self.deltas, self.notes = [], []

    def delta(self, kind, text):
        self.deltas.append((kind, text))

    async def note(self, kind, text):
        self.notes.append((kind, text))


def router_for(folder, name, url, provider=None, **flags):
    own = name.partition(":")[0]
    providers = {own: {"base_url": url, "retries": 0} | (provider or {})}
    flags = flags | {"model": name, "providers": providers | flags.get("providers", {})}
    return Router(load_config(folder, flags), Secrets())


async def ask(model, *messages, tools=(), heard=None, affinity="", session="", **options):
    messages = [UserMessage(it) if isinstance(it, str) else it for it in messages or ["Hello."]]
    body = model.body("Be brief.", tools, messages, Options(**options))
    return await model.complete(body, tools, heard or Heard(), affinity=affinity, session=session)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def stream(*events):
    return Raw(b"".join(map(sse, events)))


def document(value, status=200, **headers):
    return Raw(json.dumps(value).encode(), status, {"Content-Type": "application/json"} | headers)


def refused(message, status=400, **headers):
    return document({"error": {"message": message}}, status, **headers)
