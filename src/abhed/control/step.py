"""The loop: `step(state)` says what happens next. It does no I/O and changes nothing."""

from itertools import takewhile

from abhed.control import guards
from abhed.control.conduct import breach
from abhed.control.effects import Ask, Effect, Judge, Record, Run, Wait
from abhed.control.state import Call, State
from abhed.control.strategies.choose import next_move
from abhed.core.events import Decision, Observation, Stopped


def step(state: State) -> Effect:
    if state.calls:
        return _next_for_calls(state)
    move = next_move(state)
    if isinstance(move, Ask):
        return guards.faulty(state) or guards.looping(state) or guards.crowded(state) or move
    if isinstance(move, Stopped) and move.reason == "completed" and state.task.unanswered:
        return Stopped("blocked", _needed(state.task.unanswered), move.answer)
    return move


def _next_for_calls(state: State) -> Effect:
    """Calls go in order. Neighbours that change nothing, and subagents, go together."""
    waiting = [call for call in state.calls.values() if call.observation is None]
    together = {*state.setup.read_only, "task"}
    batch = list(takewhile(lambda call: call.action.tool in together, waiting)) or waiting[:1]
    for call in batch:
        if (effect := _before_running(state, call)) is not None:
            return effect
    return Run(tuple(batch))


def _before_running(state: State, call: Call) -> Effect | None:
    action, decision = call.action, call.decision
    if action.error:
        return Record(Observation(action.call, False, remark=f"Not run. {action.error}"))
    if decision is None:
        if broken := breach(state, action):
            return Record(Decision(action.call, "deny", "deny", broken[1], f"conduct.{broken[0]}"))
        return Judge(call)
    if decision.halt:
        return Stopped("hook_rejected", decision.reason)
    if decision.verdict == "ask":
        return Wait(call)
    if decision.verdict == "deny":
        return Record(Observation(action.call, False, remark=f"Denied. {decision.reason}"))
    return None


def _needed(unanswered: list[Decision]) -> str:
    from shlex import quote

    rules = dict.fromkeys(rule for decision in unanswered for rule in decision.suggest)
    flags = " ".join(f"--allow {quote(rule)}" for rule in rules)
    advice = f"To allow it, add {flags}." if rules else "Run it with a person there to approve."
    return f"{unanswered[0].reason} {advice}"


def cut_short(state: State, *, known: bool, all_calls: bool) -> list[Observation]:
    """Results for calls that were under way when a run ended. None of them is ever run again.

    `known` says that the driver ended them itself, and did not die. A subagent, or a call that has
    not begun, can still go on when the session is resumed, unless `all_calls` is set.
    """
    waiting = [call for call in state.calls.values() if call.observation is None]
    begun = [call for call in waiting if call.allowed and call.action.tool != "task"]
    halted = any(call.decision and call.decision.halt for call in waiting)
    if not (begun or halted or all_calls):
        return []
    partly = (
        "This call was interrupted."
        if known
        else "The session was interrupted during this call, so its outcome is unknown."
    ) + " It may have done all, part or none of its work. Check before you repeat it."
    return [
        Observation(call.action.call, False, remark=partly if call.allowed else "Not run.")
        for call in waiting
    ]
