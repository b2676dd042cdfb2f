"""The status line."""

from rich.text import Text

from abhed.access.terminal.paint import plain, tokens
from abhed.control.session import Session

_MODE_STYLES = {"plan": "cyan", "ask": "blue", "auto": "green", "bypass": "bold red"}


def status(session: Session, cache_rate: float | None, width: int) -> Text:
    """As the window narrows the words shorten, and then the least needed parts go."""
    setup, used = session.setup, session.state.tokens if session.state.prompts else 0
    window = session.state.window if session.state.setup.model == setup.model else setup.window
    share = used / window if window else 0
    context = f"{share:.0%}" if window else tokens(used)
    of = f" of {tokens(window)}" if window else ""
    cached = "" if cache_rate is None else f"{cache_rate:.0%}"
    tier = "no" if setup.sandbox == "none" else setup.sandbox
    model = setup.model.partition(":")[2].rpartition("/")[2] or setup.model
    styles = (
        _MODE_STYLES[setup.mode],
        "dim",
        "red" if setup.sandbox == "none" else "dim",
        "yellow" if share > 0.7 else "dim",
        "dim",
    )
    box, cache = f"{tier} sandbox", cached and f"cache {cached}"
    ways = [
        (f"{setup.mode} mode (shift+tab)", setup.model, box, f"context {context}{of}", cache),
        (f"{setup.mode} mode", model, box, f"context {context}{of}", cache),
        (setup.mode, model, box, f"context {context}", cache),
        (setup.mode, model[:18], box if tier == "no" else tier, f"ctx {context}", cache),
        (setup.mode, model[:18], box if tier == "no" else "", context, ""),
    ]
    lines = [
        plain(" · ", "dim").join(
            plain(part, f"not dim {style}") for part, style in zip(way, styles, strict=True) if part
        )
        for way in ways
    ]
    return next((line for line in lines if line.cell_len <= width), lines[-1])
