"""Replies as servers really send them, and fail to."""

import asyncio
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abhed.core.events import Usage
from abhed.inference.servers.stream import DONE, Events
from tests.support.model_server import Raw, Turn, sse
from tests.support.served import READ, Heard, ask, delta, document, refused, stream

HALF_A_CALL = delta(tool_calls=[{"index": 0, "function": {"name": "read", "arguments": "{}"}}])


@given(
    st.lists(st.dictionaries(st.text(max_size=4), st.text(max_size=8), max_size=2), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["data: ", "data:", ""]),
    st.lists(st.integers(0, 300)),
)
def test_events_are_the_same_however_they_are_framed_and_chunked(values, end, field, cuts):
    lines = [
        f": ping{end}event: x{end}{field}{json.dumps(it, ensure_ascii=False)}" for it in values
    ]
    data = "".join(f"{line}{end}{end}" for line in [*lines, "data: [DONE]"]).encode()
    events = Events()
    pieces = [data[a:b] for a, b in pairwise([0, *sorted(cuts), None])]
    assert [it for piece in pieces for it in events.feed(piece)] == [*values, DONE]
    assert list(events.end()) == []


async def test_calls_without_ids_that_end_with_stop_are_still_calls(served, model):
    def piece(index, name, arguments):
        return delta(
            tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}}]
        )

    model.play(
        stream(
            piece(0, "read", '{"path":'),
            piece(0, "", '"a"}'),
            delta(tool_calls=[{"index": 0}]),
            piece(1, "read", {"path": "b"}),
            delta("stop"),
        )
    )
    actions = (await ask(await served(), tools=[READ])).actions
    assert [action.arguments for action in actions] == [{"path": "a"}, {"path": "b"}]
    assert len({action.call for action in actions} - {""}) == 2


@pytest.mark.parametrize(
    ("reply", "kind", "said"),
    [
        (stream(HALF_A_CALL), "transient", "ended"),
        (stream(HALF_A_CALL, "[DONE]"), "transient", "ended"),
        (stream(HALF_A_CALL, delta("abort")), "transient", "abort"),
        (stream(HALF_A_CALL, {"error": {"message": "GPU fell over"}}), "transient", "GPU fell"),
        (stream({"error": {"message": "bad role", "code": 400}}), "permanent", "bad role"),
        (stream({"object": "error", "message": "flat", "code": 400}), "permanent", "flat"),
        (Raw(b'error: {"message": "old style"}\n\n'), "transient", "old style"),
        (Raw(json.dumps({"error": {"message": "wide"}}, indent=2).encode()), "transient", "wide"),
        (stream(delta(content="a"), '{"choi', delta("stop")), "transient", "damaged"),
        (stream(delta(content="a"), {"choices": [7]}), "transient", "unknown shape"),
        (document(None), "transient", "ended"),
        (Raw(b"<html>\n<h1>Sign in</h1>"), "permanent", "Sign in"),
        (refused("tools param requires --jinja flag", 500), "permanent", "--jinja"),
        (Raw(b"", 307, {"Location": "/elsewhere"}), "permanent", "Redirects"),
        (refused("no", 401), "permanent", "api_key_env"),
    ],
)
async def test_a_broken_reply_fails_and_gives_no_call(served, model, reply, kind, said):
    model.play(reply)
    failure = await ask(await served(), tools=[READ])
    assert (failure.kind, said in failure.message) == (kind, True), failure
    assert len(model.requests) == 1


async def test_a_server_that_does_not_stream_is_understood(served, model):
    calls = [{"id": it, "function": {"name": "read", "arguments": {"path": it}}} for it in "ab"]
    message = {"content": None, "reasoning": "Hm.", "tool_calls": calls}
    usage = {
        "prompt_tokens": 9,
        "completion_tokens": 2,
        "prompt_tokens_details": {"cached_tokens": 8},
    }
    model.play(
        document({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})
    )
    done = await ask(await served(), tools=[READ])
    assert (done.reply.reasoning, done.reply.usage) == ("Hm.", Usage(9, 8, 2))
    assert [action.arguments["path"] for action in done.actions] == ["a", "b"]


async def test_a_byte_order_mark_and_a_gateways_pings_are_passed_over(served, model):
    model.play(Raw(b"\xef\xbb\xbf" + stream("keep-alive", delta("stop", content="a")).body))
    assert (await ask(await served())).reply.text == "a"


async def test_half_a_character_in_each_of_two_events_is_joined(served, model):
    model.play(stream(delta(content="a\ud83d"), delta(content="\ude00b\ud83d"), delta("stop")))
    assert (await ask(await served())).reply.text == "a😀b\ufffd"


async def test_a_passing_fault_is_retried_after_the_pause_that_the_server_asks(served, model):
    model.play(refused("busy", 429, **{"Retry-After": "0.6"}), "Here.")
    heard = Heard()
    assert (await ask(await served(provider={"retries": 1}), heard=heard)).reply.text == "Here."
    assert heard.notes == [("retry", "HTTP 429: busy. Retry 1 of 1 in 0.6 s.")]
    assert model.raw_requests[0] == model.raw_requests[1]


async def test_a_kept_connection_that_the_server_has_closed_costs_no_retry(served, model):
    def hang_up(body):
        raise ConnectionError

    model.play("One.", hang_up, "Two.", hang_up, hang_up)
    asked, heard = await served(), Heard()
    assert [(await ask(asked, heard=heard)).reply.text for _ in range(2)] == ["One.", "Two."]
    assert (heard.notes, (await ask(asked)).kind) == ([], "transient")


async def test_a_pause_of_hours_is_not_sat_out(served, model):
    model.play(refused("quota", 429, **{"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}))
    assert "Resume the session" in (await ask(await served(provider={"retries": 3}))).message


def _then_only_pings(model, *events, every=0.02):
    yield from map(sse, events)
    while not model.closing.wait(every):
        yield b": ping\n\n"


async def test_a_long_prefill_is_shown_and_has_its_own_limit(served, model):
    model.play(Raw(_then_only_pings(model, delta(role="assistant", content=""))))
    heard, limits = Heard(), {"first_token_timeout": 0.6, "idle_timeout": 0.01}
    assert "first_token_timeout" in (await ask(await served(provider=limits), heard=heard)).message
    assert heard.notes[0][0] == "wait"


async def test_a_stream_that_falls_silent_is_dropped_despite_pings(served, model):
    model.play(Raw(_then_only_pings(model, delta(content="a"))))
    assert "idle_timeout" in (await ask(await served(provider={"idle_timeout": 0.1}))).message
    assert await asyncio.to_thread(model.hung_up.wait, 20)


async def test_a_connection_left_open_after_the_end_does_not_hold_the_reply(served, model):
    model.play(Raw(_then_only_pings(model, delta("stop", content="a"), "[DONE]")))
    assert (await ask(await served())).reply.text == "a"


async def test_cancelling_closes_the_connection_and_frees_the_slot(served, model):
    model.play(Turn(" ".join(map(str, range(9999))), piece=3, pause=0.01), "Next.")
    asked, heard = await served(provider={"concurrency": 1}), Heard()
    task = asyncio.create_task(ask(asked, heard=heard))
    while not heard.deltas:
        await asyncio.sleep(0.01)
    task.cancel()
    assert await asyncio.to_thread(model.hung_up.wait, 20)
    assert (await ask(asked)).reply.text == "Next."


async def test_a_cancellation_that_arrives_together_with_a_chunk_is_not_lost(served, model):
    model.otherwise = lambda body: Raw(_then_only_pings(model, delta(content="a"), every=0.001))
    asked = await served(provider={"idle_timeout": 0.02})
    for _ in range(20):
        assert "idle_timeout" in (await ask(asked)).message
