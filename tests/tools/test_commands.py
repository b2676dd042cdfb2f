import re

from tests.support.model_server import bash, call


async def test_the_folder_carries_over_and_survives_its_removal(play, workspace):
    (workspace / "a b").mkdir()
    (workspace / "a b" / "f").write_text("inside\n")
    _, where, read, _, lost, back = await play(
        bash("cd 'a b'; exit 3"),
        bash("pwd"),
        call("read", path="f"),
        bash("mv ../a* ../c; exec true"),
        bash("touch stray"),
        bash("pwd"),
    )
    assert f"{workspace}/a b\n" in where and "inside" in read
    assert "Not run" in lost and not (workspace / "stray").exists()
    assert f"{workspace}\n" in back


async def test_nothing_waits_for_a_terminal_or_a_child(play):
    left, cat, editor, slow = await play(
        bash("sleep 600 & echo ok"),
        bash("cat; read -r line; test -t 0 || test -t 1 || echo no terminal"),
        bash("$EDITOR file && echo text | $PAGER"),
        bash("echo began; sleep 600", timeout=1),
    )
    assert "ok" in left and "left processes running" in left
    assert "no terminal" in cat and "text" in editor
    assert "began" in slow and "Killed after 1 s" in slow


async def test_a_timeout_ends_the_whole_tree(play):
    _, after = await play(
        bash("setsid sleep 6001 & sleep 6002", timeout=1),
        bash("sleep 0.2; cat /proc/[0-9]*/cmdline | tr '\\0' ' '"),
    )
    assert "6001" not in after and "6002" not in after


async def test_background_jobs(play):
    started, _, more, stopped, gone, _, limited = await play(
        bash("echo up; until test -e go; do sleep 0.05; done; echo on; sleep 600", background=True),
        bash("touch go; sleep 0.5"),
        call("job", id=1),
        call("job", id=1, stop=True),
        call("job", id=1),
        bash("sleep 600", background=True, timeout=2),
        call("job", id=2),
    )
    assert "Job 1 is running" in started
    assert "up" in started + more and "\non\n" in more
    assert "stopped" in stopped and "no job 1" in gone
    assert "Killed after 2 s" in limited


async def test_a_flood_keeps_its_ends_and_its_failures(play):
    (result,) = await play(
        bash("echo first; seq 2000000; echo 'x FAILED y'; seq 2000000; echo last")
    )
    assert all(word in result for word in ("first", "x FAILED y", "last", "dropped"))
    assert len(result) < 5000


async def test_long_output_can_be_paged_and_searched(play):
    def saved(body):
        return re.search(r"output:\w+", str(body["messages"]))[0]

    _, page, found = await play(
        bash("seq -f 'row %g' 50000"),
        lambda body: call("read", path=saved(body), offset=20000, limit=2),
        lambda body: call("grep", path=saved(body), pattern="row 31337$"),
    )
    assert "20000\trow 20000\n20001\trow 20001\n<" in page
    assert "\n31337:row 31337\n" in found


async def test_a_repeated_output_is_a_pointer_until_asked_for_again(play, workspace):
    (workspace / "f").write_text("".join(f"line {n}\n" for n in range(400)))
    first, second, _, third = await play(bash("cat f"), bash("cat f"), bash("true"), bash("cat f"))
    assert "line 399" in first and "line 399" not in second and "identical" in second
    assert third == first


async def test_odd_output_and_odd_commands(play, workspace):
    text = "é" * 200_000
    half, bar, _, nul = await play(
        bash(r"printf 'a\xf0\x9f b\0'"),
        bash(r"printf '10%%\r\033[31m100%%\033[0m\n'"),
        bash(f"cat > big <<'END'\n{text}\nEND"),
        bash("echo \0"),
    )
    assert "a\ufffd b␀" in half and "\n100%\n" in bar and "NUL" in nul
    assert (workspace / "big").read_text() == f"{text}\n"
