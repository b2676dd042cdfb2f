import asyncio
import json
import threading

from hypothesis import given
from hypothesis import strategies as st

from abhed.control.budget import Budget
from abhed.core.events import Stopped
from tests.support.command import wait_until
from tests.support.model_server import bash, call, together


def is_child(body):
    return any("You are a subagent" in message["content"] for message in body["messages"])


def first_turn(body):
    return body["messages"][-1]["role"] == "user"


def children(action):
    """Each subagent takes one step, and reports its result."""

    def reply(body):
        if not is_child(body):
            return "Done."
        return action if first_turn(body) else body["messages"][-1]["content"]

    return reply


def test_twenty_run_at_once_on_the_parents_prefix(abhed, model, workspace):
    (workspace / "ABHED.md").write_text("Project rule.")
    everyone = threading.Barrier(20, timeout=60)
    model.play(together(*(call("task", prompt=f"job {n}", agent="explore") for n in range(20))))
    model.otherwise = lambda body: f"report {everyone.wait()}" if is_child(body) else "Done."
    ran = abhed.run("the parent's words")
    parent, *firsts = model.raw_requests[:21]
    assert all(parent.startswith(each[: len(each) * 85 // 100]) for each in firsts)
    assert all(b"Project rule." in each and b"parent's words" not in each for each in firsts)
    assert len({result for result in model.results() if "report" in result}) == 20
    assert {event["parent"] for event in ran.events()} == {None, ran.session}
    assert abhed("replay", ran.session).out.count("every digest matches") == 21


async def test_a_subagent_never_has_more_rights(play, model, workspace):
    model.otherwise = children(bash("touch made"))
    by_kind, by_call, by_rule = await play(
        together(
            call("task", prompt="a", agent="explore", tools=["Bash", "Read"]),
            call("task", prompt="b", tools=["read"]),
            call("task", prompt="c", agent="nobody"),
        )
    )
    assert "Denied" in by_kind and "Denied" in by_call and "explore" in by_rule
    assert not (workspace / "made").exists()


def test_an_approval_that_a_subagent_lacks_blocks_the_parent(abhed, model):
    model.play(call("task", prompt="a"))
    model.otherwise = children(bash("touch made"))
    assert abhed.run("go", "--mode", "ask", "--allow", "Task(*)").stopped["reason"] == "blocked"


async def test_nesting_is_off_and_reports_are_short(play, model):
    model.otherwise = children(call("task", prompt="deeper"))
    assert "No more subagents" in (await play(call("task", prompt="a")))[0]
    (report,) = await play(call("task", prompt="a"), " ".join(map(str, range(9000))))
    assert len(report) < 6100 and report.startswith("<untrusted>\n0 1 2")


async def test_a_fork_inherits_the_context(play, model):
    await play(bash("echo known fact"), call("task", prompt="go on", fork=True), "report")
    before, child = model.requests[1]["messages"], model.requests[2]["messages"]
    assert child[: len(before)] == before and child[-1]["content"].endswith("go on")


async def test_users_define_their_own(play, model, workspace):
    (workspace / ".abhed/agents").mkdir(parents=True)
    text = "\ufeff---\r\ndescription: checks docs\r\ntools: Read, Grep\r\n---\r\nMind the docs.\r\n"
    (workspace / ".abhed/agents/docs.md").write_text(text)
    await play(call("task", prompt="a", agent="docs"), "report")
    assert "docs: checks docs" in str(model.requests[0])
    assert "Mind the docs. Use only: grep, read." in str(model.requests[1])


def test_subagents_resume_with_their_parent(abhed, model, workspace):
    model.play(call("task", prompt="a"), bash("echo once >> ran; sleep 600"))
    process = abhed.start("go")
    wait_until((workspace / "ran").exists)
    process.kill()
    process.communicate()
    model.otherwise = children(None)
    assert abhed.run("--continue").code == 0
    assert (
        "outcome is unknown" in model.results()[0] and (workspace / "ran").read_text() == "once\n"
    )


def test_one_budget_covers_them_all(abhed, model):
    model.play(together(*(call("task", prompt=f"job {n}") for n in range(20))))
    model.otherwise = lambda body: bash(f"echo {len(json.dumps(body))}")
    ran = abhed.run("go", "--max-tokens", 60_000)
    spent = sum(each["usage"]["prompt"] + each["usage"]["output"] for each in ran.events("reply"))
    assert ran.stopped["reason"] == "budget" and 50_000 < spent <= 60_000
    assert len(ran.events("started")) == len(ran.events("stopped"))
    asked = len(model.requests)
    assert abhed.run("--continue", "--max-tokens", 60_000).stopped["reason"] == "budget"
    assert len(model.requests) == asked


@given(
    st.integers(100, 200_000),
    st.lists(
        st.tuples(
            st.none() | st.integers(100, 50_000),
            st.lists(
                st.tuples(st.integers(1, 9000), st.floats(0, 1), st.integers(0, 3)), max_size=6
            ),
        ),
        max_size=20,
    ),
)
def test_spend_never_passes_a_cap(cap, plans):
    async def child(parent, own_cap, asks):
        budget = Budget(parent)
        budget.max_tokens = own_cap
        for prompt, share, pauses in asks:
            async with budget.reserve(prompt, turn=True) as grant:
                if isinstance(grant, Stopped):
                    break
                for _ in range(pauses):
                    await asyncio.sleep(0)
                grant.used = prompt + int(grant.output * share)
        assert budget.spent <= (own_cap or cap)
        return budget.spent

    async def family():
        parent = Budget()
        parent.max_tokens = cap
        spent = await asyncio.gather(*(child(parent, *plan) for plan in plans))
        assert sum(spent) == parent.spent <= cap

    asyncio.run(family())
