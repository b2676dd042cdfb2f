"""`abhed trust`: shows a project's own settings, and records that the user accepts them."""

import os
import sys
from argparse import ArgumentParser, Namespace

from abhed.core.errors import SettingsError
from abhed.core.home import find_home
from abhed.core.settings import project as projects
from abhed.core.text import printable


def define_trust(parser: ArgumentParser) -> None:
    parser.add_argument("--cwd", metavar="DIR", default=".", help="the workspace")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--yes", action="store_true", help="do not ask, even at a terminal")
    add("--hash", action="store_true", help="only print the hash, for --trust HASH in CI")
    add("--revoke", action="store_true", help="stop trusting this project")


def trust(arguments: Namespace) -> int:
    home, folder = find_home(), os.path.realpath(arguments.cwd)
    if not os.path.isdir(folder):
        raise SettingsError(f"{arguments.cwd} is not a folder.")
    if arguments.revoke:
        projects.update_record(home, folder, trusted="")
        print("This project's settings are no longer trusted.")
        return 0
    project = projects.read_project(home, folder)
    warnings = list(project.warnings)
    projects.trusted_part(project, warnings)
    for warning in warnings:
        print(printable(warning), file=sys.stderr)
    if project.digest is None:
        print(f"Nothing to trust: no {projects.CONFIG} or {projects.SERVERS}.", file=sys.stderr)
        return int(arguments.hash)
    if arguments.hash:
        print(project.digest)
        return 0
    for name, text in ((projects.CONFIG, project.layer.text), (projects.SERVERS, project.servers)):
        if text:
            print(name, *(f"  | {line}" for line in printable(text).splitlines()), "", sep="\n")
    if sys.stdin and sys.stdin.isatty() and not arguments.yes:
        print("These can run commands, add folders and choose where your code is sent.")
        print("Trust them? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            print("Not trusted.")
            return 1
    projects.update_record(home, folder, trusted=project.digest)
    print(f"Trusted until they change. In CI, use --trust {project.digest}")
    return 0
