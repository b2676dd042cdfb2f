"""What an agent gets from ripgrep alone."""

import subprocess
from collections import Counter
from pathlib import Path

from abhed.retrieval.hits import WIDTH, Hit
from abhed.retrieval.shapes import classify
from abhed.retrieval.words import keywords


def _ripgrep(folder: Path, *words: str) -> list[list[str]]:
    argv = ["rg", "--no-config", "--null", *words, "."]
    output = subprocess.run(argv, cwd=folder, capture_output=True).stdout.decode(errors="replace")
    return [row[2:].split("\0", 1) for row in output.split("\n") if "\0" in row]


def ripgrep(folder: Path, query: str, limit: int) -> list[Hit]:
    """A name: its whole-word matches by path. A question: files by how many of its keywords they
    hold, then by matching lines, each with its first such line."""
    ask = classify(query)
    if ask.kind == "outline":
        rows = _ripgrep(folder, "-nm1", "-g", ask.subject, "")
    elif ask.kind != "question":
        rows = sorted(_ripgrep(folder, "-nwF", "-e", ask.name), key=lambda row: row[0])
    else:
        held, lines, words = Counter[str](), Counter[str](), keywords(query)
        for word in words:
            for path, count in _ripgrep(folder, "-icF", "-e", word):
                held[path] += 1
                lines[path] += int(count)
        best = sorted(held, key=lambda path: (-held[path], -lines[path], path))[:limit]
        first = dict(_ripgrep(folder, "-inm1", *(f"-g/{it}" for it in best), "|".join(words)))
        rows = [[path, first[path]] for path in best]
    found = ((path, *rest.split(":", 1)) for path, rest in rows[:limit])
    return [Hit(path, int(line), 0, text.strip()[:WIDTH]) for path, line, text in found]
