"""Runs small tasks through `abhed run`, and checks each result and that nothing else was damaged.

    python benchmarks/small_tasks/run.py TASKS --model local:OWNER/REPO [--only REGEX] [--keep DIR]

TASKS is a TOML file, or a folder of them. Other flags go to `abhed run`. The format:

    [projects.shop]                     # files that several tasks start from
    "cart.py" = '''...'''

    [tasks.cart-total]
    kind = "edit"                       # any label; the summary counts by it
    prompt = "..."
    project = "shop"                    # optional
    files = { "notes.txt" = "..." }     # optional: more files
    plant = [["cart.py", "old", "new"]] # optional: replacements made first, such as a bug
    crlf = ["cart.py"]                  # optional: files saved with CRLF
    check = "python3 -c '...'"          # must fail before the run and pass after it
    answer = '(?i)\\bforty\\b'            # or, for a question: must be found in the answer
    may_change = { "cart.py" = '(?s)def total.*?\\n\\n', "new.py" = "" }

Only the files in `may_change` may be changed, made or deleted. In each, the lines that its pattern
touches may change or go, and lines may be added. Every other line must stay, byte for byte.
Checks run model-written code, so they run under bubblewrap, with no network.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

SECONDS = 90


def load(path):
    projects, tasks = {}, {}
    for file in sorted(path.glob("*.toml")) if path.is_dir() else [path]:
        data = tomllib.loads(file.read_text("utf-8"))
        projects |= data.get("projects", {})
        tasks |= data.get("tasks", {})
    for task in tasks.values():
        files = (projects[task["project"]] if "project" in task else {}) | task.get("files", {})
        for name, old, new in task.get("plant", ()):
            if files[name].count(old) != 1:
                raise ValueError(f"{old!r} must occur once in {name}.")
            files[name] = files[name].replace(old, new)
        task["files"] = files
    return tasks


def lay_out(task, folder):
    for name, text in task["files"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_saved(task, name, text))
    folder.mkdir(parents=True, exist_ok=True)


def _saved(task, name, text):
    return (text.replace("\n", "\r\n") if name in task.get("crlf", ()) else text).encode()


def passes(task, folder):
    jail = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev"]
    jail += ["--proc", "/proc", "--tmpfs", "/tmp", "--ro-bind", folder, folder, "--chdir", folder]
    argv = [*jail, "timeout", "60", "bash", "-ec", task["check"]]
    return subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL).returncode == 0


def damage(task, folder):
    """What changed that should not have."""
    allowed = task.get("may_change", {})
    now = {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    found = [f"made {name}" for name in now if name not in task["files"] and name not in allowed]
    for name, text in task["files"].items():
        if name not in allowed:
            found += [f"changed {name}"] * (now.get(name) != _saved(task, name, text))
            continue
        free = set()
        for match in re.finditer(allowed[name], text, re.MULTILINE) if allowed[name] else ():
            first = text.count("\n", 0, match.start())
            free.update(range(first, first + match[0].rstrip("\n").count("\n") + 1))
        lines = _saved(task, name, text).removesuffix(b"\n").split(b"\n")
        remaining = iter(now.get(name, b"").split(b"\n"))
        kept = (line for at, line in enumerate(lines) if at not in free)
        if (lost := next((line for line in kept if line not in remaining), None)) is not None:
            found.append(f"lost {lost.decode()!r} from {name}")
        if name in task.get("crlf", ()) and re.search(rb"(?<!\r)\n", now.get(name, b"")):
            found.append(f"mixed the line endings of {name}")
    return found


def attempt(name, task, root, flags):
    folder = root / name
    lay_out(task, folder)
    if "check" in task and passes(task, folder):
        raise ValueError(f"The check of {name} passes before anything is done.")
    argv = [sys.executable, "-m", "abhed", "run", "--json", *flags, task["prompt"]]
    began = time.monotonic()
    done = subprocess.run(argv, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    seconds = time.monotonic() - began
    (root / f"{name}.jsonl").write_bytes(done.stdout)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    if not events:
        sys.exit(done.stderr.decode())
    usages = [event["usage"] for event in events if event["type"] == "reply"]
    harm = damage(task, folder)
    answered = re.search(task.get("answer", ""), events[-1].get("answer", ""))
    return {
        "right": bool(answered) and ("check" not in task or passes(task, folder)) and not harm,
        "harm": harm,
        "seconds": seconds,
        "requests": len(usages),
        "read": sum(each.get("prompt", 0) - (each.get("cached") or 0) for each in usages),
        "written": sum(each.get("output", 0) for each in usages),
        "reason": events[-1]["reason"],
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--only", default="", help="run the tasks whose names match")
    parser.add_argument("--keep", type=Path, help="a new folder for the workspaces and events")
    arguments, flags = parser.parse_known_args()
    tasks = {n: task for n, task in load(arguments.tasks).items() if re.search(arguments.only, n)}
    solved, damaged, late = Counter(), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, task in tasks.items():
            result = attempt(name, task, (arguments.keep or Path(scratch)).resolve(), flags)
            slow = result["right"] and result["seconds"] > SECONDS
            solved[task["kind"]] += result["right"] and not slow
            damaged, late = damaged + bool(result["harm"]), late + slow
            verdict = "late" if slow else "solved" if result["right"] else "FAILED"
            print(
                "{:7}{:26}{seconds:5.0f} s {requests:2} requests {read:5} read {written:4} written"
                "  {reason}".format(verdict, name, **result),
                *result["harm"],
                flush=True,
            )
    totals = Counter(task["kind"] for task in tasks.values())
    print(", ".join(f"{kind} {solved[kind]}/{total}" for kind, total in totals.items()))
    print(f"Solved {solved.total()} of {len(tasks)}; {late} right but late; {damaged} with damage.")


if __name__ == "__main__":
    main()
