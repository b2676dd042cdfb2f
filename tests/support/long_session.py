"""A long record, put on a server as a laptop would report it."""

from abhed.control.session import new_id

_OUTPUT = "".join(f"tests/test_part_{n}.py .......... passed\n" for n in range(12))


def _turn(n):
    call, text = f"c{n}", f"Step {n}: I will **check** `part_{n}.py`.\n\n- read it\n- test it"
    said = [{"role": "assistant", "content": text}, {"role": "tool", "content": _OUTPUT}]
    diff = f"@@ -1,2 +1,2 @@\n def part():\n-    return 0\n+    return {n}\n"
    request = {"head": None, "keep": 2 * n, "append": said, "options": {}, "digest": "0" * 64}
    return [
        {"type": "request", **request},
        {"type": "reply", "text": text, "calls": 1},
        {"type": "action", "call": call, "tool": "bash", "arguments": {"command": f"make {n}"}},
        {"type": "decision", "call": call, "verdict": "allow", "step": "mode"},
        {"type": "observation", "call": call, "ok": True, "output": _OUTPUT}
        | ({} if n % 7 else {"facts": {"diff": diff}}),
    ]


def long_session(client, turns):
    """Its id. Each turn is five events."""
    setup = {"version": "1", "folder": "/project", "model": "gpu:scripted", "mode": "auto"}
    events = [
        {"type": "started", "setup": setup | {"sandbox": "process", "strategy": "loop"}},
        {"type": "prompt", "text": "Check every part."},
        *(event for n in range(turns) for event in _turn(n)),
        {"type": "stopped", "reason": "completed"},
    ]
    session = new_id()
    for after in range(0, len(events), 500):
        batch = [{"event": event, "by": "harness"} for event in events[after : after + 500]]
        client.ok("POST", f"/v1/laptop/sessions/{session}", {"after": after, "events": batch})
    return session
