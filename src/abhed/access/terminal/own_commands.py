"""The user's own slash commands: Markdown files, and skills called by name."""

import re
from pathlib import PurePath
from typing import NamedTuple

from abhed.core.errors import SettingsError
from abhed.core.front_matter import front_matter
from abhed.core.home import Home
from abhed.core.text import one_line
from abhed.execution.sandbox import Sandbox
from abhed.tools.definitions import definition_files
from abhed.tools.skills import find_skills


class OwnCommand(NamedTuple):
    description: str
    template: str

    def prompt(self, arguments: str) -> str:
        """`$ARGUMENTS` is all of them, and `$1` the first. With neither, they follow the text."""
        words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', arguments)]
        values = {"ARGUMENTS": arguments} | {str(at): word for at, word in enumerate(words, 1)}
        text, used = re.subn(
            r"\$(ARGUMENTS|[1-9])\b", lambda found: values.get(found[1], found[0]), self.template
        )
        return text if used else f"{text}\n\n{arguments}".strip()


async def own_commands(home: Home, sandbox: Sandbox) -> tuple[dict[str, OwnCommand], list[str]]:
    """The commands by name, and why any was left out."""
    skills, problems = await find_skills(home, sandbox)
    found = {name: OwnCommand(f"skill: {s.description}", s.text) for name, s in skills.items()}
    for path, content in await definition_files(home, sandbox, "commands"):
        try:
            fields, text = front_matter(path, content)
        except SettingsError as error:
            problems.append(f"A command is left out. {error}")
            continue
        if text:
            description = str(fields.get("description") or text.partition("\n")[0])
            found[PurePath(path).stem] = OwnCommand(one_line(description, 200), text)
    return {"/" + "-".join(name.split()): each for name, each in found.items()}, problems
