"""What is going on right now: the model's phase, running calls and subagents."""

import time
from dataclasses import dataclass, field

from rich.text import Text

from abhed.access.terminal.calls import OUTPUT_ROWS, output_rows, title
from abhed.access.terminal.paint import count, duration, joined, plain, tokens, wrapped
from abhed.core.events import Action
from abhed.core.text import one_line

TICK_SECONDS = 0.12
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_THOUGHT_ROWS, _OUTPUT_KEPT = 2, 8000


@dataclass
class Running:
    action: Action
    begun: bool = False
    asked: bool = False
    previewed: bool = False
    output: str = ""

    def add(self, text: str) -> None:
        self.output = (self.output + text)[-_OUTPUT_KEPT:]


@dataclass
class Subagent:
    kind: str
    task: str = ""
    doing: Action | None = None
    calls: int = 0
    output: int = 0


@dataclass
class Activity:
    folder: str = ""
    phase: str = ""
    """Empty when nothing is going on."""
    since: float = 0.0
    thought: str = ""
    calls: dict[tuple[str, str], Running] = field(default_factory=dict)
    subagents: dict[str, Subagent] = field(default_factory=dict)

    def enter(self, phase: str) -> None:
        """A phase may have details after a `·`, which change without restarting its timer."""
        if phase.partition(" · ")[0] != self.phase.partition(" · ")[0]:
            self.since = time.monotonic()
        self.phase = phase

    def rows(self, width: int, room: int) -> list[Text]:
        if not self.phase:
            return []
        now, rows = time.monotonic(), []
        if self.thought:
            recent = self.thought[max(len(self.thought) // 2000 - 1, 0) * 2000 :]
            text = plain(" ".join(recent.split()), "dim italic")
            rows += wrapped(text, width, "  ")[-_THOUGHT_ROWS:]
        for (agent, _), call in self.calls.items():
            if "." not in agent and call.begun and call.action.tool != "task":
                rows.append(joined(("○ ", "cyan"), title(call.action, self.folder, width)))
                rows += output_rows(call.output, width, OUTPUT_ROWS + 2)
        detailed = len(self.subagents) * 2 + len(rows) + 3 <= room
        for each in self.subagents.values():
            used = f"  {count(each.calls, 'call')} · {tokens(each.output)} tokens"
            task = one_line(each.task, max(width - len(used) - len(each.kind) - 3, 10))
            rows.append(joined(("○ ", "cyan"), (each.kind, "bold"), " ", task, (used, "dim")))
            if each.doing and detailed:
                rows.append(joined(("  └ ", "dim"), title(each.doing, self.folder, width)))
        if len(rows) > (most := max(room - 3, 1)):
            rows[most - 1 :] = [plain(f"  … and {len(rows) - most + 1} more lines", "dim")]
        spinner = _SPINNER[int(now / TICK_SECONDS) % len(_SPINNER)]
        name, *details = self.phase.split(" · ")
        rest = " · ".join([duration(now - self.since), *details, "esc to interrupt"])
        line = joined((f"{spinner} {name}… ", "cyan"), (rest, "dim"))
        return [Text(), *rows, *([Text()] if rows else []), line]
