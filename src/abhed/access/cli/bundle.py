"""`abhed bundle`: builds, checks and installs the offline bundle."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from abhed.core.errors import AbhedError
from abhed.core.home import find_home
from abhed.core.text import printable


def define_bundle(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", required=True)
    keygen = verbs.add_parser("keygen", help="write NAME.key and NAME.pub, in minisign's format")
    keygen.add_argument("name", metavar="NAME", nargs="?", default="bundle")

    build = verbs.add_parser("build", help="build and sign a bundle for this kind of machine")
    build.add_argument("--key", type=Path, required=True, help="the secret key")
    build.add_argument("--source", type=Path, default=Path(), help="a checkout of Abhed")
    build.add_argument("--output", type=Path, default=Path("dist"), help="a folder")
    build.add_argument("--extras", metavar="A,B", help="by default, all of them")
    build.add_argument("--runtime", type=Path, help="a movable Python, in place of conda-forge's")
    build.add_argument("--model", type=Path, action="append", default=[], help="a file or folder")
    build.add_argument("--guest", action="store_true", help="include the microVM's guest image")

    verify = verbs.add_parser("verify", help="check a bundle's signature")
    install = verbs.add_parser("install", help="check a bundle, then install or upgrade")
    for each in (verify, install):
        each.add_argument("archive", metavar="ARCHIVE", type=Path)
        each.add_argument("--key", type=Path, required=each is verify, help="the public key")
    install.add_argument("--prefix", type=Path, help="where this runs from, or ~/.local/opt/abhed")
    install.add_argument("--downgrade", action="store_true", help="accept an older version")


def bundle(arguments: Namespace) -> int:
    try:
        verbs = {"keygen": _keygen, "build": _build, "verify": _verify, "install": _install}
        print(printable(verbs[arguments.verb](arguments)))
    except OSError as error:
        raise AbhedError(f"Cannot {arguments.verb} the bundle: {error}.") from None
    return 0


def _keygen(arguments: Namespace) -> str:
    from abhed.access.bundle.signing import make_keys

    secret, public = (Path(f"{arguments.name}.{kind}") for kind in ("key", "pub"))
    make_keys(secret, public)
    return f"Wrote {secret}, which has no password, and {public}."


def _build(arguments: Namespace) -> str:
    from abhed.access.bundle.building import build
    from abhed.execution.microvm import images

    home = find_home()
    more = {f"models/{path.absolute().name}": path.resolve(strict=True) for path in arguments.model}
    if len(more) < len(arguments.model):
        raise AbhedError("Two models have the same file name. Rename one.")
    if arguments.guest:
        more["images/guest"] = images.guest(home).folder(home)
    extras = None if arguments.extras is None else arguments.extras.replace(",", " ").split()
    archive = build(
        arguments.source,
        arguments.key,
        arguments.output,
        extras=extras,
        runtime=arguments.runtime,
        more=more,
    )
    return f"Wrote {archive} ({archive.stat().st_size >> 20:,} MiB), and its .minisig."


def _verify(arguments: Namespace) -> str:
    from abhed.access.bundle.signing import signature_of, verify

    comment = verify(arguments.archive, signature_of(arguments.archive), arguments.key)
    return f"The signature is good: {comment}"


def _install(arguments: Namespace) -> str:
    import sys

    from abhed.access.bundle.installing import install

    own = (folder for folder in Path(sys.prefix).parents[2:3] if (folder / "trusted.pub").exists())
    prefix = (arguments.prefix or next(own, Path.home() / ".local/opt/abhed")).resolve()
    manifest = install(arguments.archive, prefix, arguments.key, downgrade=arguments.downgrade)
    return f"Installed Abhed {manifest.version}. Put {prefix}/bin on PATH, and run: abhed doctor"
