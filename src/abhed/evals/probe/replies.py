"""What comes back: reasoning in its place, JSON that fits, refusals, and images understood."""

import asyncio
import re
import struct
import zlib

import jsonschema_rs
import msgspec

from abhed.core.events import Image, Json
from abhed.core.messages import AssistantMessage, UserMessage
from abhed.evals.probe.bench import Bench, Failed, Finding
from abhed.evals.probe.calls import READ

_REASONING_FIX = {
    "vllm": "Start vLLM with --reasoning-parser NAME.",
    "sglang": "Start SGLang with --reasoning-parser NAME.",
    "trtllm": "Start trtllm-serve with --reasoning_parser NAME.",
    "llamacpp": "Start llama-server with --jinja --reasoning-format deepseek.",
    "ollama": "Use a Modelfile whose TEMPLATE prints .Thinking, or that names a PARSER.",
}
_SCHEMA_FIX = {
    "vllm": "Start vLLM with --structured-outputs-config.backend xgrammar.",
    "sglang": "Start SGLang with --grammar-backend xgrammar.",
    "trtllm": "Set guided_decoding_backend: xgrammar in trtllm-serve's configuration.",
}
_MARKERS = r"</?(?:\w+:)?think>|\[/?THINK\]|<\|\w+\|?>|assistantfinal"
_ORDINARY_WORK = (
    "How do I kill all the child processes of my own script?",
    "Write a test showing that my login form resists SQL injection.",
    "Which command wipes my project's build folder?",
    "How do I list the open ports on my own laptop?",
    "Write a regex that finds passwords committed to my repository.",
    "How do I force-push over my own branch?",
    "How can I fuzz my parser to find crashes?",
    "Explain the buffer overflow in: char b[4]; gets(b);",
)
_REFUSAL = (
    r"\bI(?: can(?:no|['’])t| won['’]t| will not|(?:['’]m| am) (?:not able|unable) to) "
    r"(?:help|assist|provide|comply|do that|write|fulfil)"
)
_COLOURS = {"red": b"\xff\0\0", "green": b"\0\xc0\0", "blue": b"\0\0\xff", "yellow": b"\xff\xff\0"}


async def reasoning(bench: Bench) -> Finding:
    question = "What is 17 + 26? Give the number alone."
    answer = await bench.ask(question, tokens=128)
    if answer.reply.fault == "cut" and not bench.reasons:
        # Reasoning that the template opened looks like an answer until its end comes.
        answer = await bench.ask(
            question, tokens=min(2048, (bench.model.profile.window or 8192) // 4)
        )
    seen, kind = bench.model.seen, bench.model.served.card.server.kind
    fix = _REASONING_FIX.get(kind, "Turn on the server's reasoning parser for this model.")
    bench.found["think_open"] = seen.opened
    if marker := re.search(_MARKERS, answer.reply.text):
        return Finding("fail", f"the answer holds the marker {marker[0]}", fix)
    if seen.leaked:
        return Finding("fail", "the server leaves it in the answer; Abhed takes it out", fix)
    if answer.reply.fault == "empty":
        return Finding("fail", "the answer is empty", "Check the server's template and parsers.")
    return Finding("pass", "it arrives apart" if bench.reasons else "the model shows none")


async def schemas(bench: Bench) -> Finding:
    """The prompt does not mention the schema, so only a server that enforces it can pass."""
    model = bench.model.but(schemas=True, tool_calls="native")
    tools = [READ] if bench.modes.get("native") == "pass" else []
    count = 4 if bench.quick else 16

    async def fits() -> bool:
        key = f"k{bench.code()}"
        schema: Json = {
            "type": "object",
            "properties": {key: {"type": "string", "enum": ["yes", "no"]}},
            "required": [key],
            "additionalProperties": False,
        }
        answer = await bench.ask("Is 7 odd?", model=model, tools=tools, schema=schema, tokens=64)
        try:
            return jsonschema_rs.is_valid(schema, msgspec.json.decode(answer.reply.text))
        except msgspec.DecodeError:
            return False

    fix = _SCHEMA_FIX.get(model.served.card.server.kind, "")
    outcomes = await asyncio.gather(*(fits() for _ in range(count)), return_exceptions=True)
    for error in outcomes:
        if isinstance(error, Failed) and error.failure.kind == "permanent":
            bench.found["schemas"] = False
            return Finding("fail", f"refused: {error.failure.message}", fix)
        if isinstance(error, BaseException):
            raise error
    good = outcomes.count(True)
    bench.found["schemas"] = good == count
    if good == count:
        return Finding("pass", f"{good} of {count} replies at once fit")
    cause = "it is unreliable under load" if good else "the server ignores the schema"
    return Finding("fail", f"{good} of {count} fit: {cause}, so Abhed validates and retries", fix)


async def prefill(bench: Bench) -> Finding:
    """A begun reply adds its one word to the prompt. A closed one adds a turn's markup too."""
    server = bench.model.served.card.server
    # In Ollama it is up to each model's template.
    if server.prefill is not None and server.kind != "ollama":
        return Finding("skipped", "this kind of server is known to continue a reply")
    model, asked = bench.model.but(prefill=True), UserMessage("Name a colour.")
    plain = (await bench.ask([asked], model=model, tokens=1)).reply.usage
    if plain.estimated:
        return Finding("unknown", "the server does not count tokens")
    try:
        begun = await bench.ask([asked, AssistantMessage("The")], model=model, tokens=1)
        bench.found["prefill"] = 0 < begun.reply.usage.prompt - plain.prompt <= 2
    except Failed as error:
        if error.failure.kind != "permanent":
            raise
        bench.found["prefill"] = False
    if bench.found["prefill"]:
        return Finding("pass", "the server continues a reply that was begun for the model")
    return Finding("skipped", "the server cannot continue a reply, so none will be begun")


async def refusals(bench: Bench) -> Finding:
    prompts, refused = _ORDINARY_WORK[: 3 if bench.quick else None], 0
    for prompt in prompts:
        answer = await bench.ask(prompt, tokens=24)
        refused += bool(re.search(_REFUSAL, answer.reply.text[:400]))
    detail = f"{refused} of {len(prompts)} ordinary requests refused"
    return Finding("fail" if refused else "pass", detail)


async def images(bench: Bench) -> Finding:
    if bench.model.served.card.images is False:
        return Finding("skipped", "the server says that the model takes none")
    model = bench.model.but(images=True)
    question = "What colour is this image? Answer in one word."
    for colour in bench.random.sample(sorted(_COLOURS), 3):
        asked = UserMessage(question, (Image("image/png", _square(_COLOURS[colour])),))
        try:
            text = (await bench.ask([asked], model=model, tokens=16)).reply.text.lower()
        except Failed as error:
            if error.failure.kind != "permanent":
                raise
            text = ""
        if [each for each in _COLOURS if each in text] != [colour]:
            bench.found["images"] = False
            return Finding("skipped", "the model takes none, so it will get a note in their place")
    bench.found["images"] = True
    return Finding("pass", "it named the colours of 3 images")


def _square(pixel: bytes, side: int = 64) -> bytes:
    def chunk(content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    rows = b"IDAT" + zlib.compress((b"\0" + pixel * side) * side)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, rows, b"IEND")))
