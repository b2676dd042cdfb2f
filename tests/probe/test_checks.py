import pytest

from abhed.core.errors import AbhedError
from abhed.evals.probe.report import lines
from tests.support.model_server import Turn
from tests.support.served import READ, ask, delta, refused, router_for, stream


def failing(checks):
    return {name for name, check in checks.items() if check.status not in ("pass", "skipped")}


async def test_a_sound_model_passes_and_keeps_the_strongest_mode(probed):
    steps = []
    report, checks = await probed(progress=lambda *step: steps.append(step))
    assert failing(checks) == set()
    profile = report.profile
    assert (profile.tool_calls, profile.strategy, profile.schemas) == ("native", "react", True)
    assert (profile.window, profile.window_source, profile.images) == (6000, "the probe", False)
    assert [step[0] for step in steps] == [*range(len(checks))]
    assert "To mend:" not in lines(report)


@pytest.mark.parametrize(
    ("fault", "failed", "said", "found"),
    [
        ("refuses tools", "native tool_choice", "--tool-call-parser", {"tool_calls": "text"}),
        ("drops tools", "native tool_choice", "silently drops", {"tool_calls": "text"}),
        ("no parser", "", "--tool-call-parser hermes", {"dialect": "hermes"}),
        ("ignores schemas", "schemas", "ignores the schema", {"schemas": False}),
        ("leaks", "reasoning", "--reasoning-parser", {"think_open": True}),
        ("loops", "multi_turn", "repeated a call", {"strategy": "direct"}),
        ("alters values", "edits", "alters values", {"tool_calls": "native"}),
        ("refuses work", "refusals", "3 of 3", {"strategy": "react"}),
        ("no cache", "cache", "--enable-prefix-caching", {}),
        ("drifts", "cache", "template drifts", {}),
        ("truncates", "truncation", "under HTTP 200", {"window": 6000}),
    ],
)
async def test_each_fault_is_found_and_its_fix_named(probed, model, fault, failed, said, found):
    if fault != "truncates":
        model.pages["/v1/models"]["data"][0]["max_model_len"] = 6000
    report, checks = await probed(fault)
    assert failing(checks) == set(failed.split()), lines(report)
    assert said in "\n".join(lines(report))
    assert {key: getattr(report.profile, key) for key in found} == found


async def test_recall_that_fades_sets_where_sessions_compact(probed, stand_in, model):
    stand_in.window = model.pages["/v1/models"]["data"][0]["max_model_len"] = 100_000
    report, checks = await probed("forgets", quick=False)
    assert (checks["recall"].status, report.profile.working_limit) == ("fail", 9375)
    assert (await probed(quick=False))[0].profile.working_limit is None


async def test_a_check_that_times_out_demotes_nothing(probed):
    report, checks = await probed("hangs on tools", "loops", seconds=1)
    assert checks["native"].status == "unknown"
    assert (report.profile.tool_calls, report.profile.strategy) == ("native", None)


async def test_a_server_that_never_answers_leaves_the_profile_as_it_was(probed):
    await probed("drops tools")
    report, checks = await probed("hangs", seconds=0.05)
    assert {check.status for check in checks.values()} <= {"unknown", "skipped"}
    assert (report.version, report.profile.tool_calls) == (None, "text")


async def test_a_mended_server_is_promoted_again(probed):
    await probed("no parser", "loops", "leaks")
    report, _ = await probed()
    profile = report.profile
    assert (profile.dialect, profile.strategy, profile.think_open) == (None, "react", False)
    assert report.version == 2


@pytest.mark.parametrize("reasoning", ["Hm.", ""])
async def test_a_profile_from_before_the_server_was_mended_loses_no_answer(
    probed, model, workspace, reasoning
):
    await probed("no parser", "leaks")
    model.play(Turn("Here.", reasoning=reasoning), Turn(calls=[("read", {"path": "a"})]))
    async with router_for(workspace, "openai:scripted", model.url) as router:
        asked = await router.model()
        assert asked.profile.think_open
        assert (await ask(asked, tools=[READ])).reply.text == "Here."
        assert len((await ask(asked, tools=[READ])).actions) == 1


@pytest.mark.parametrize(("added", "continues"), [(1, True), (7, False)])
async def test_a_reply_is_begun_only_where_the_server_goes_on_from_it(
    probed, model, stand_in, added, continues
):
    def counting(body):
        if body["messages"][1]["content"] != "Name a colour.":
            return stand_in(body)
        usage = {"prompt_tokens": 20 + added * (len(body["messages"]) - 2)}
        return stream(delta("length", content="Red"), {"usage": usage})

    model.otherwise, model.pages = counting, {}
    assert (await probed())[0].profile.prefill == continues


async def test_a_server_that_cannot_be_used_is_an_error(probed, model):
    model.otherwise = refused("no such model", 404)
    with pytest.raises(AbhedError, match="no such model"):
        await probed()
