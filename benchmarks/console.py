"""The console in real Chromium: its first load, and a session of 10,000 events."""

import gzip
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from abhed.access.server.app import STATIC
from tests.support.browser import chromium, signed_in
from tests.support.long_session import long_session
from tests.support.model_server import ModelServer
from tests.support.team_server import TeamServer

TURNS = 2000
_AT_END = f"""() => new Promise(function look(done) {{
    const shown = document.querySelector(".transcript")?.textContent.includes("Step {TURNS - 1}:");
    requestAnimationFrame(() => shown ? done(performance.now()) : look(done));
}})"""
_SCROLL = """async () => {
    const scroller = document.querySelector(".scroller"), times = [];
    while (times.length < 300) {
        scroller.scrollBy(0, -100);
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, index) => time - times[index]);
}"""


def measure() -> dict[str, float]:
    loaded = [file for file in STATIC.iterdir() if file.suffix != ".txt"]
    with (
        tempfile.TemporaryDirectory() as folder,
        ModelServer() as model,
        TeamServer(Path(folder), model.url) as server,
        chromium() as browser,
    ):
        user, opens = server.user("developer"), []
        session = long_session(user, TURNS)
        for _ in range(5):
            page = signed_in(browser.new_context(), user).new_page()
            time.sleep(1)  # The new tab's own start-up is not the console's.
            page.goto(f"{server.url}/#/sessions/{session}", wait_until="commit")
            opens.append(page.evaluate(_AT_END))
            if len(opens) == 5:
                frames = page.evaluate(_SCROLL)
            page.context.close()
    return {
        "first_load_gzipped_kb": sum(len(gzip.compress(it.read_bytes())) for it in loaded) / 1000,
        "open_10000_events_cold_ms": median(opens),
        "scroll_frame_median_ms": median(frames),
        "scroll_frame_p95_ms": quantiles(frames, n=20)[-1],
    }
