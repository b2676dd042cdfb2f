import asyncio

import pytest

from abhed.core.events import Prompt
from abhed.core.inbox import Say
from abhed.data.team.busy_store import BusyStore


async def test_a_cancelled_writer_still_gets_its_entries_and_in_order(tmp_path):
    store, got = BusyStore(tmp_path, "default"), []
    log, _ = await store.drive("s")

    async def write(text, *, sync):
        got.extend(await log.append([Prompt(text)], sync=sync))
        await asyncio.Event().wait() if sync else None

    slow = asyncio.create_task(write("synced", sync=True))
    await asyncio.sleep(0)
    slow.cancel()
    await write("quick", sync=False)
    with pytest.raises(asyncio.CancelledError):
        await slow
    assert got == await store.read("s") and len(got) == await store.verify("s") == 2
    assert (tmp_path / "default/heads/s").read_bytes().startswith(b"000000000001 ")
    await log.close()


async def test_the_kept_inbox_follows_posts_and_takings(tmp_path):
    store = BusyStore(tmp_path, "default")
    log, _ = await store.drive("s")
    assert await log.letters() == []
    await store.post("s", Say("hello"), "user:a")
    (posted,) = await log.letters()
    await log.append([Prompt("hello")], taking=posted.id)
    assert await log.letters() == []
    await log.close()
