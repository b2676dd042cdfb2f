"""Makes the guest image from a distribution's kernel: the kernel itself, and a small initrd."""

import gzip
import lzma
import re
import shutil
import subprocess
from pathlib import Path

from abhed.core.errors import SandboxError
from abhed.execution.microvm.jails import program

_MODULES = ("virtio_mmio", "virtio_console", "virtiofs", "overlay")
_INIT = b"""\
#!/busybox sh
set -e
for module in /modules/*.ko; do [ ! -e "$module" ] || /busybox insmod "$module"; done
/busybox mount -t virtiofs -o ro,nodev,nosuid fixed /fixed
/busybox mount -t proc proc /fixed/host/proc
/busybox mount -t devtmpfs dev /fixed/host/dev
exec /busybox chroot /fixed/host /run/abhed/python -IS -c \\
    'import sys; sys.path += ["/run/abhed"]; import executor.guest as g; sys.path.pop(); g.boot()'
"""
_FOLDER, _PROGRAM = 0o40755, 0o100755
_GET_ONE = "Name a kernel package, or a folder that has boot/ and lib/modules/, with --kernel."


def build_guest(source: Path, draft: Path) -> None:
    """`source` is a .deb, or a root that has a kernel installed."""
    if source.is_file():
        root = draft.with_name("package")
        _output("dpkg-deb", "-x", source.absolute(), root)
        source = root
    kernel, modules = _newest(source)
    shutil.copyfile(kernel, draft / "kernel")
    busybox = Path(program("busybox")).read_bytes()
    if re.search(rb"/ld-(linux|musl)", busybox[:4096]):
        raise SandboxError("The guest needs a static busybox: sudo apt-get install busybox-static")
    entries = [(name, _FOLDER, b"") for name in ("fixed", "modules")]
    entries += [("init", _PROGRAM, _INIT), ("busybox", _PROGRAM, busybox)]
    for number, (name, content) in enumerate(_in_order(modules).items()):
        entries.append((f"modules/{number:02}-{name}.ko", _PROGRAM, content))
    (draft / "initrd").write_bytes(_cpio([*entries, ("TRAILER!!!", 0, b"")]))


def _output(*argv: str | Path) -> bytes:
    done = subprocess.run(argv, capture_output=True)
    if done.returncode:
        raise SandboxError(f"{argv[0]} failed: {done.stderr.decode(errors='replace')[-500:]}")
    return done.stdout


def _newest(root: Path) -> tuple[Path, Path]:
    folders = [*root.glob("lib/modules/*"), *root.glob("usr/lib/modules/*")]
    folders.sort(key=lambda path: [int(n) for n in re.findall(r"\d+", path.name)], reverse=True)
    for modules in folders:
        for kernel in (root / f"boot/vmlinuz-{modules.name}", modules / "vmlinuz"):
            if kernel.is_file():
                return kernel, modules
    raise SandboxError(f"There is no kernel there. {_GET_ONE}")


def _in_order(modules: Path) -> dict[str, bytes]:
    """The modules that the guest needs, each after those that it depends on."""

    def name_of(path: str | Path) -> str:
        return Path(path).name.partition(".")[0].replace("-", "_")

    files = {name_of(path): path for path in modules.rglob("*.ko*")}
    built_in = set(map(name_of, (modules / "modules.builtin").read_text().split()))
    found: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in found or name in built_in:
            return
        if name not in files:
            raise SandboxError(f"The kernel {modules.name} has no {name} module. {_GET_ONE}")
        content = _unpacked(files[name])
        needs = re.search(rb"\0depends=([\w,-]*)\0", content)
        for other in filter(None, needs[1].decode().split(",") if needs else ()):
            add(name_of(other))
        found[name] = content

    for name in _MODULES:
        add(name)
    return found


def _unpacked(path: Path) -> bytes:
    match path.suffix:
        case ".xz":
            return lzma.decompress(path.read_bytes())
        case ".gz":
            return gzip.decompress(path.read_bytes())
        case ".zst":
            return _output("zstd", "-dc", path.absolute())
    return path.read_bytes()


def _cpio(entries: list[tuple[str, int, bytes]]) -> bytes:
    """In the `newc` form, with no times or owners, so the same parts give the same digest."""
    archive = bytearray()
    for inode, (name, mode, content) in enumerate(entries, 1):
        fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        head = b"070701" + b"".join(b"%08X" % field for field in fields)
        for part in (head + name.encode() + b"\0", content):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
