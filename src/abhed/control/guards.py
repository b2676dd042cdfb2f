"""What `step` checks before each turn: a bad reply, a loop, a full window."""

from abhed.control.effects import Compact, Effect, Record
from abhed.control.state import State
from abhed.core.events import Fault, Note, Stopped, StopReason
from abhed.core.messages import AssistantMessage

FAULTS_IN_A_ROW = 3
LOOP_WARNING, LOOP_STOP, LONGEST_CYCLE = 3, 5, 4
FULL = 0.95

_FAULTS: dict[Fault, tuple[StopReason, str, str]] = {
    "empty": (
        "model_error",
        "The model keeps sending empty replies. Check the server's chat template and parsers.",
        "Your reply was empty. Call a tool, or give your final answer.",
    ),
    "cut": (
        "model_error",
        "The model's replies keep hitting the output limit. Raise the limit, or lower the effort.",
        "Your reply hit the output limit, so nothing in it was run. Work in smaller pieces: "
        "write a short file and add to it with edit.",
    ),
    "repeating": (
        "stuck",
        "The model keeps repeating itself.",
        "Your reply was repeating itself and was cut off. Take the next concrete step.",
    ),
    "malformed": (
        "invalid_output",
        "The model's tool calls keep arriving as broken text. The server probably lacks the tool "
        "parser for this model: `abhed models probe` names the flag.",
        "Your tool call was incomplete or malformed, so it was not run. Send it again, whole.",
    ),
}


def faulty(state: State) -> Effect | None:
    if state.fault_answered or not state.faults:
        return None
    reason, for_user, for_model = _FAULTS[state.faults[-1]]
    if len(state.faults) > FAULTS_IN_A_ROW:
        return Stopped(reason, for_user)
    return Record(Note("fault", for_model, shown=True))


def looping(state: State) -> Effect | None:
    """A loop is the same calls *and* the same results, again and again."""
    rounds = max(_rounds(list(state.signatures), size) for size in range(1, LONGEST_CYCLE + 1))
    if rounds >= LOOP_STOP:
        return Stopped("stuck", f"The same calls gave the same results {rounds} times in a row.")
    if rounds >= LOOP_WARNING and not state.loop_warned:
        warning = (
            f"You are repeating yourself: the same calls gave the same results {rounds} times. "
            "Try another way, or say what blocks you."
        )
        return Record(Note("loop", warning, shown=True))
    return None


def _rounds(signatures: list[bytes], size: int) -> int:
    """How many times the last `size` turns have occurred back to back."""
    rounds, cycle = 0, signatures[-size:]
    while len(signatures) >= size and signatures[-size:] == cycle:
        rounds += 1
        del signatures[-size:]
    return rounds


def usable(window: int) -> int:
    """The prompt size at which compaction starts: it leaves room for the reply."""
    return int(window * FULL) - min(window // 8, 16_000)


def crowded(state: State) -> Effect | None:
    window = state.window
    full = window is not None and state.tokens >= usable(window)
    if not (full or state.compact):
        return None
    if window and state.prefix_tokens >= usable(window):
        return Stopped(
            "context_exhausted",
            f"The system prompt, the tools and ABHED.md ({len(state.prefix.memory):,} characters) "
            f"take about {state.prefix_tokens:,} tokens, which leaves no room in a window of "
            f"{window:,}. Shorten ABHED.md, or give the model a larger window.",
        )
    history = any(isinstance(each, AssistantMessage) for each in state.conversation.messages)
    if history and state.compactions_in_a_row < (2 if state.compact else 1):
        return Compact(state.compact or "threshold")
    # Our estimate runs high, so with nothing to drop the server gets the last word.
    if state.compact != "overflow" and (window is None or state.tokens < window * 1.3):
        return None
    return Stopped(
        "context_exhausted",
        f"The request is about {state.tokens:,} tokens, the window is {window:,}, and compaction "
        "can free nothing more. Shorten the prompt, or give the model a larger window.",
    )
