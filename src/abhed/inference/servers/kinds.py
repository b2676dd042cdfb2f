"""What differs between servers, as a table. Each gets only the fields that its row allows."""

from typing import Literal

from msgspec import Struct

from abhed.core.events import Json
from abhed.core.settings.models import ServerKind
from abhed.inference.http import checked_address


class Server(Struct, frozen=True):
    kind: ServerKind
    api: Literal["chat", "ollama", "messages"] = "chat"
    address: str | None = None
    """Where it listens out of the box. Always on this machine."""
    key_variable: str | None = None
    owner: str | None = None
    """The `owned_by` of its model cards."""
    schemas: bool = False
    """It holds a reply to a JSON Schema, whatever flags it was started with."""
    with_schema: Json = {}
    template_arguments: bool = False
    efforts: tuple[str, ...] | None = None
    """The values of `reasoning_effort` that it takes, if not all."""
    reasoning_fields: tuple[str, ...] = ("reasoning_content",)
    keep_markup: Json = {}
    """Stops it from stripping calls that are made of special tokens."""
    prefill: Json | None = None
    """What makes it go on from a last assistant message. None if nothing does."""
    images_in_results: bool = False
    tool_parser: str = "Turn on the server's tool-call parser for this model."
    """What makes it return calls as calls."""


_SPECIAL_TOKENS = {"skip_special_tokens": False}
_BOTH = ("reasoning_content", "reasoning")

SERVERS: dict[str, Server] = {
    server.kind: server
    for server in (
        Server("openai", key_variable="OPENAI_API_KEY", reasoning_fields=_BOTH),
        Server(
            "vllm",
            address="http://127.0.0.1:8000/v1",
            owner="vllm",
            tool_parser="Start vLLM with --enable-auto-tool-choice --tool-call-parser {parser}.",
            schemas=True,
            template_arguments=True,
            reasoning_fields=_BOTH,
            keep_markup=_SPECIAL_TOKENS,
            prefill={"continue_final_message": True, "add_generation_prompt": False},
            images_in_results=True,
        ),
        Server(
            "sglang",
            address="http://127.0.0.1:30000/v1",
            owner="sglang",
            tool_parser="Start SGLang with --tool-call-parser {parser}.",
            schemas=True,
            template_arguments=True,
            keep_markup=_SPECIAL_TOKENS,
            prefill={"continue_final_message": True},
            images_in_results=True,
        ),
        Server(
            "trtllm",
            address="http://127.0.0.1:8000/v1",
            owner="tensorrt_llm",
            tool_parser="Start trtllm-serve with --tool_parser {parser}.",
            template_arguments=True,
            efforts=("none", "low", "medium", "high", "max"),
            keep_markup=_SPECIAL_TOKENS,
        ),
        Server(
            "llamacpp",
            address="http://127.0.0.1:8080/v1",
            owner="llamacpp",
            tool_parser="Start llama-server with --jinja and a --chat-template-file with tools.",
            schemas=True,
            with_schema={"tool_choice": "none"},
            template_arguments=True,
            prefill={},
            images_in_results=True,
        ),
        Server(
            "ollama",
            "ollama",
            "http://127.0.0.1:11434",
            schemas=True,
            prefill={},
            tool_parser="Use a Modelfile whose TEMPLATE prints .Tools, or that names a PARSER.",
        ),
        Server("anthropic", "messages", key_variable="ANTHROPIC_API_KEY", prefill={}),
    )
}

_PARSERS = {
    # dialect: vLLM's name for its parser, SGLang's, TensorRT-LLM's
    "hermes": ("hermes", "hermes", "qwen3"),
    "qwen-xml": ("qwen3_coder", "qwen3_coder", "qwen3_coder"),
    "glm": ("glm47", "glm47", None),
    "kimi-k2": ("kimi_k2", "kimi_k2", None),
    "kimi-k3": ("kimi_k3", "kimi_k3", None),
    "deepseek-v3.1": ("deepseek_v31", "deepseekv31", None),
    "deepseek-dsml": ("deepseek_v32", "deepseekv32", None),
    "minimax-m2": ("minimax_m2", "minimax-m2", None),
    "minimax-m3": ("minimax_m3", "minimax-m3", None),
    "harmony": ("openai", "gpt-oss", None),
    "llama3-json": ("llama3_json", "llama3", None),
    "pythonic": ("pythonic", "pythonic", None),
    "gemma4": ("gemma4", "gemma4", None),
    "mistral": ("mistral", "mistral", None),
    "granite": ("granite", None, None),
    "seed-oss": ("seed_oss", None, None),
}


def parser_advice(server: Server, dialect: str | None) -> str:
    """What to change on a server that leaves calls of this markup in the text."""
    names = dict(zip(("vllm", "sglang", "trtllm"), _PARSERS.get(dialect or "", ()), strict=False))
    advice = server.tool_parser.format(parser=names.get(server.kind) or "NAME")
    if server.kind == "openai":
        parser = names.get("vllm") or "NAME"
        advice += f" In vLLM: --enable-auto-tool-choice --tool-call-parser {parser}."
    return advice


def base_address(server: Server, url: str) -> str:
    """People give the bare host, the API's root or a whole route. All three mean the same."""
    parts = checked_address(url)
    path = parts.path.rstrip("/")
    for route in ("/chat/completions", "/messages", "/api/chat"):
        path = path.removesuffix(route)
    if server.api == "ollama":
        path = path.removesuffix("/v1").removesuffix("/api")
    elif server.api == "messages" or not path:
        path = path.removesuffix("/v1") + "/v1"
    return parts._replace(path=path).geturl()
