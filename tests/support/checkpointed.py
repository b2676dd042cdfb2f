"""Commands in a real sandbox, checkpointed as the driver does it."""

import os
import stat


class Chat:
    def __init__(self, sandbox, checkpoints):
        self.sandbox, self.checkpoints, self.notes = sandbox, checkpoints, []
        checkpoints.on_left_out = self.notes.append

    async def call(self, command):
        async with self.checkpoints.writing():
            await self.sandbox.refresh()
            done = await self.sandbox.run(["bash", "-ec", command])
            await self.sandbox.settle()
        return done

    async def prompt(self, *commands):
        self.checkpoints.begin()
        for command in commands:
            done = await self.call(command)
            assert done.code == 0, done.stderr
        return await self.checkpoints.finish()

    async def undo(self, **options):
        return await self.checkpoints.apply_undo(await self.checkpoints.plan_undo(**options))


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def picture(folder):
    """Everything in a folder: kinds, modes and contents."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + files):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, folder)] = mode, content
    return found
