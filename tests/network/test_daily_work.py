import asyncio
import glob
import hashlib
import io
import json
import os
import socket
import subprocess
import tarfile
import tempfile
import zipfile

import pytest

from tests.support.command import git, wait_until
from tests.support.sandboxed import program
from tests.support.web_server import GitRemote, free_port, serving


async def test_pip_installs_from_the_users_mirror(network, site, served, monkeypatch):
    (served / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(served / "simple/tiny/tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny works')")
        info = "tiny-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("PIP_INDEX_URL", f"{site.url}/simple")
    net = await network(f"Connect({site.place})")
    install = f"{program('pip3', '/usr/bin')} install --disable-pip-version-check --target lib tiny"
    assert "tiny works" in await net.output(f"{install} && /usr/bin/python3 lib/tiny.py")


async def test_npm_installs_from_the_users_mirror(network, site, served, user, workspace):
    program("npm", "/usr/bin:/usr/local/bin")
    package = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(served / "tiny.tgz", "w:gz") as archive:
        for name, text in (("package.json", json.dumps(package)), ("index.js", "console.log(6*7)")):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    digest = hashlib.sha1((served / "tiny.tgz").read_bytes()).hexdigest()
    package["dist"] = {"tarball": f"{site.url}/tiny.tgz", "shasum": digest}
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}}
    (served / "tiny").write_text(json.dumps(listing))
    (user / ".npmrc").write_text(f"registry={site.url}/\n")
    (workspace / "package.json").write_text("{}")
    net = await network(f"Connect({site.place})")
    assert "42" in await net.output("npm install --no-audit tiny && node -e 'require(\"tiny\")'")


async def test_git_clones_from_an_approved_host(network, served):
    git(served, "init", "-q", "library")
    git(served / "library", "commit", "--allow-empty", "-qm", "Upstream")
    with serving(served, GitRemote, address="127.0.0.2") as remote:
        net = await network(approved=[remote.place])
        command = f"git clone -q {remote.url}/library /tmp/library && git -C /tmp/library log"
        assert "Upstream" in await net.output(command)


@pytest.fixture
def postgres():
    path = os.pathsep.join([*glob.glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]])
    initdb, port = program("initdb", path), free_port()
    with tempfile.TemporaryDirectory() as folder:
        who = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.getuid() == 0:
            os.chown(folder, 65534, 65534)
            who |= {"user": 65534, "group": 65534}
        subprocess.run([initdb, "-N", "-U", "dev", "-A", "trust", "data"], check=True, **who)
        argv = [program("postgres", path), "-D", "data", "-h", "127.0.0.1", "-k", "", f"-p{port}"]
        with subprocess.Popen(argv, **who) as server:
            try:
                ready = [program("pg_isready", path), "-qh", "127.0.0.1", f"-p{port}"]
                wait_until(lambda: subprocess.run(ready).returncode == 0)
                yield port, program("psql", path)
            finally:
                server.terminate()


async def test_a_local_database_by_rule_and_not_without(postgres, network):
    port, psql = postgres
    query = f"{psql} -h localhost -p {port} -U dev postgres -Atc 'select 6 * 7'"
    closed = await network()
    result = await closed.bash(query)
    assert not result.ok and "Connect(localhost:" in closed.relays.remark(result.output)
    net = await network(f"Connect(localhost:{port})")
    assert await net.output(query) == "42\n"
    await net.sandbox.close()
    await net.sandbox.revive()
    assert await net.output(query) == "42\n" and len(net.asked) == 1


async def test_a_client_that_knows_no_proxy_reaches_a_named_host(network, site, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: real("127.0.0.2", *rest))
    net = await network(f"Connect(db.invalid:{site.port})", approved=[site.place])
    assert await net.output(f"curl -sS --noproxy '*' db.invalid:{site.port}/page") == "canary page"


async def fetched(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"GET /page HTTP/1.0\r\n\r\n")
    try:
        return await reader.read()
    except ConnectionResetError:
        return b""
    finally:
        writer.close()


async def test_a_dev_server_is_reached_from_outside_only_on_its_exposed_port(network, workspace):
    (workspace / "page").write_text("dev page")
    port, hidden = free_port(), free_port()
    net = await network(f"Expose({port})")
    await net.relays.start()
    assert await fetched(port) == b""
    for each in (port, hidden):
        await net.bash(f"/usr/bin/python3 -m http.server -b 127.0.0.1 {each}", background=True)
        inside = f"curl -s --retry 20 --retry-connrefused localhost:{each}/page"
        assert await net.output(inside) == "dev page"
    assert (await fetched(port)).endswith(b"dev page") and net.asked == [f"Expose({port})"]
    # These binds fail if the relay listens on more than its one address and port.
    for address in (("127.0.0.2", port), ("127.0.0.1", hidden)):
        socket.create_server(address).close()
    await net.relays.close()
    socket.create_server(("127.0.0.1", port)).close()


async def test_a_refused_or_taken_port_is_not_exposed(network):
    refused = free_port()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        net = await network(f"Expose({port})", ask=[f"Expose({refused})"])
        await net.relays.start()
        assert "taken" in net.relays.remark()
    socket.create_server(("127.0.0.1", refused)).close()
    assert await net.relays.expose(port)


async def test_half_close_and_more_connections_than_are_carried_at_once(network):
    async def measure(reader, writer):
        writer.write(b"%d" % len(await reader.read()))
        writer.close()

    async with await asyncio.start_server(measure, "127.0.0.1", 0, backlog=512) as server:
        port = server.sockets[0].getsockname()[1]
        net = await network(f"Connect(localhost:{port})")
        output = await net.python(f"""import socket
peers = [socket.create_connection(("127.0.0.1", {port})) for _ in range(300)]
for size, peer in enumerate(peers):
    peer.sendall(b"x" * size)
    peer.shutdown(socket.SHUT_WR)
print([int(peer.makefile().read()) for peer in peers] == list(range(300)))""")
    assert output == "True\n"


async def test_a_reader_that_stalls_holds_back_its_sender_and_nothing_else(network):
    sent, stalled = 0, asyncio.Event()

    async def flood(reader, writer):
        nonlocal sent
        try:
            while sent < 1 << 28:
                writer.write(bytes(1 << 20))
                await asyncio.wait_for(writer.drain(), 1)
                sent += 1 << 20
        except TimeoutError:
            pass
        finally:
            stalled.set()
            writer.transport.abort()

    async with await asyncio.start_server(flood, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        net = await network(f"Connect(localhost:{port})")
        await net.bash(f"sleep 60 < /dev/tcp/127.0.0.1/{port}", background=True)
        await stalled.wait()
        assert sent < 64 << 20 and await net.output("echo alive") == "alive\n"


async def test_git_fetches_in_a_widened_sandbox(network, served, workspace):
    git(served, "init", "-q", "-b", "main", "library")
    git(served / "library", "commit", "--allow-empty", "-qm", "Upstream")
    git(workspace, "init", "-q")
    with serving(served, GitRemote, address="127.0.0.2") as remote:
        net = await network(approved=[remote.place])
        async with net.sandbox.widened([f"{workspace}/.git"]) as wide:
            await net.relays.attach(wide)
            await wide.run(["git", "fetch", f"{remote.url}/library", "main:theirs"])
    assert "Upstream" in git(workspace, "log", "theirs")
