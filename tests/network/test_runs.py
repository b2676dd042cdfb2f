"""Through the real command, its policy and its log."""

import pytest
import trustme

from tests.support.model_server import bash


def test_a_refused_connection_blocks_the_run_and_a_rule_lets_it_through(abhed, model, site):
    fetch, rule = bash(f"curl -sSfp {site.url}/page {site.url}/page"), f"Connect({site.place})"
    model.play(fetch, "Done.")
    ran = abhed.run("Fetch it.")
    assert ran.stopped["reason"] == "blocked" and rule in model.results()[-1] and not site.seen
    model.play(fetch, "Done.")
    ran = abhed.run("--allow", rule, "Fetch it.")
    assert ran.code == 0 and model.results()[-1].count("canary page") == 2
    assert len([event for event in ran.events("decision") if event.get("rule") == rule]) == 1


def test_a_deny_rule_holds_in_bypass_mode(abhed, model, site):
    model.play(bash(f"curl -s {site.url}/page"), "Done.")
    abhed.run("--mode", "bypass", "--deny", f"Connect({site.place})", "Fetch it.")
    assert "refused" in model.results()[-1] and not site.seen


@pytest.mark.parametrize("rule", ["Read(*.pem)", "Edit(**)"])
async def test_a_deny_rule_does_not_stop_the_certificates_being_supplied(
    play, user, monkeypatch, rule
):
    (user / "ca.pem").write_bytes(trustme.CA().cert_pem.bytes())
    monkeypatch.setenv("CURL_CA_BUNDLE", str(user / "ca.pem"))
    (shown,) = await play(bash("printenv CURL_CA_BUNDLE"), permissions={"deny": [rule]})
    assert "CURL_CA_BUNDLE.pem" in shown
