"""Turns the pieces of a streamed reply, from any server, into a reply and its actions."""

from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from abhed.core.events import Action, Fault, Json, Reply, ToolSpec, Usage
from abhed.core.messages import Completion, Failure

OnDelta = Callable[[Literal["text", "reasoning", "arguments"], str], None]


class ReplyReader:
    def __init__(
        self,
        tools: Sequence[ToolSpec],
        on_delta: OnDelta,
        *,
        dialect: str | None = None,
        think_open: bool = False,
        guided: bool = False,
    ) -> None:
        self._tools, self._on_delta = {tool.name for tool in tools}, on_delta
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: dict[int | None, tuple[str, str, list[str]]] = {}
        self._usage, self._cut = Usage(estimated=True), False
        self._finished = False
        self.repeating = False
        """The reply is going round in circles: stop reading, and take the result."""

    def text(self, piece: str) -> None:
        if piece:
            self._text.append(piece)
            self._on_delta("text", piece)

    def reasoning(self, piece: str) -> None:
        if piece:
            self._reasoning.append(piece)
            self._on_delta("reasoning", piece)

    def call(
        self, index: int | None, id: str | None, name: str | None, arguments: str | None
    ) -> None:
        """A piece of a native call."""
        self._calls.setdefault(index, (id or "", name or "", []))[2].append(arguments or "")

    def count(self, prompt: int, cached: int | None, output: int) -> None:
        self._usage = Usage(prompt, cached, output)

    def finish(self, *, cut: bool) -> None:
        self._finished, self._cut = True, cut

    def result(self) -> Completion | Failure:
        if not self._finished:
            return Failure("transient", "The stream ended before the reply did.")
        text = "".join(self._text)
        actions = () if self._cut else tuple(self._action(*call) for call in self._calls.values())
        fault: Fault | None = "cut" if self._cut else None if actions or text.strip() else "empty"
        reply = Reply(text, "".join(self._reasoning), len(actions), fault, self._usage)
        return Completion(reply, actions)

    def _action(self, call: str, tool: str, pieces: list[str]) -> Action:
        raw = "".join(pieces)
        try:
            arguments = msgspec.json.decode(raw, type=Json)
        except ValueError as error:
            return Action(call, tool, {}, error=f"The arguments are not valid: {error}", raw=raw)
        return Action(call, tool, arguments, error=None if tool in self._tools else "No such tool.")
