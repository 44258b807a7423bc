"""What happens outside Linux, and that the code which reads traces does not depend on POSIX."""

import ast
import re
import sys
from pathlib import Path

import pytest
from browsing import Served
from elsewhere import Elsewhere
from support import PRELUDE, wait_until

from tickscope.cli.main import main
from tickscope.model import system

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/tickscope"

PROGRAM = """
import subprocess, threading
ts.listen()
with ts.zone("parent"):
    subprocess.run([sys.executable, "-c", "import tickscope as ts; ts.zone(len)(''); ts.message('child')"])
ts.parameter("speed", 1)
print("ready", flush=True)
input()
ts.plot("speed", ts.parameter("speed", 1))
"""


@pytest.mark.once
def test_a_mac_records_steers_and_shows_all_but_the_sources_of_linux(work):
    mac = Elsewhere(work.folder / "mac")
    work.write("app.py", PRELUDE + PROGRAM)
    env = {"TICKSCOPE_DISABLE": "usage", "TMPDIR": str(work.folder)}
    run = work.spawn([*mac.tickscope, "run", "--keep=1m", "-o", "out.tick", "app.py"], env)
    assert run.stdout.readline() == "ready\n", run.communicate()
    assert len(list(work.folder.glob("*.arena"))) == 1

    view = work.spawn([*mac.tickscope, "view", "--no-browser", "out.tick"], env)
    served = Served(view.stdout.readline().strip(), view)
    wait_until(lambda: served.send("api/0/parameters?name=speed&value=7", "PUT").status == 200)
    snapshot = work.call([*mac.tickscope, "snapshot", "out.tick"], env)
    assert work.read(snapshot.stdout.strip()).counts["parent"] == 1

    _, said = run.communicate("\n")
    assert run.returncode == 0, said
    assert "not listening, since attach needs Linux, and this is macOS" in said
    assert "only Linux records samples, context switches, waits for the GIL, the prog" in said
    assert "TICKSCOPE_DISABLE=samples,scheduler,gil,tracy hides this note" in said
    recorded = work.read()
    assert recorded.problems == {"needs_linux": 1}
    assert len(recorded.rows("processes")) == 2
    assert "child" in [row["text"] for row in recorded.rows("messages")]
    assert [row["value"] for row in recorded.rows("plots") if row["name"] == "speed"] == [7]
    assert recorded.rows("samples") == recorded.rows("cpu_slices") == []
    assert mac.refused() == []


def test_what_needs_linux_says_so(work, monkeypatch, capsys):
    mac = Elsewhere(work.folder / "mac")
    process = work.call(
        [*mac.tickscope, "run", "--whole-machine", "--", "true"], {"TICKSCOPE_DISABLE": ""}
    )
    assert "the whole machine needs Linux, and this is macOS" in process.stderr
    assert process.returncode == 1

    monkeypatch.setattr(system, "PLATFORM", "freebsd14")
    monkeypatch.setattr(sys, "argv", ["tickscope", "attach", "1"])
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # or the command would leave it set
    assert main() == 1
    assert "attach needs Linux, and this is freebsd14" in capsys.readouterr().err


# These parts must work on Windows as they are, once `model/system` does.
PORTABLE = ("store", "query", "formats", "fleet", "viewer", "model")
POSIX_MODULES = {"ctypes", "fcntl", "grp", "posix", "pty", "pwd", "resource", "termios", "tty"}
POSIX_KEYWORDS = {"pass_fds", "preexec_fn", "process_group", "prot", "start_new_session"}
# What Windows has of the modules that it has only in part. Add to it whatever else it has.
ON_WINDOWS = {
    "os": r"PathLike|SEEK_(SET|CUR|END)|_exit|close|cpu_count|devnull|dup2?|environ|fdopen"
    r"|fs(de|en)code|fspath|fsync|[fl]?stat|get(cwd|env|pid)|listdir|lseek|makedirs|mkdir|path"
    r"|pathsep|pipe|read|remove|rename|replace|scandir|sep|stat_result|strerror|truncate|unlink"
    r"|urandom|walk|write",
    "mmap": r"mmap|ACCESS_\w+",
    "select": "select",
    "signal": "strsignal",
    "socket": r"(?!AF_UNIX|AF_NETLINK|MSG_|SO_REUSEPORT)\w+",
    "sys": r"(?!platform)\w+",
    "time": r"(?!clock_|CLOCK_)\w+",
}
LINUX_ONLY = re.compile(
    r"""["']/(proc|sys|dev/shm)\b|sys\.platform|os\.(sched_|pidfd|posix_fallocate|memfd|eventfd)"""
    r"|CLOCK_BOOTTIME|AF_NETLINK"
)


def posix_uses(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                yield from POSIX_MODULES.intersection(each.name for each in names)
            case ast.ImportFrom(module) if module in POSIX_MODULES:
                yield module
            case ast.ImportFrom(module, names) if module in ON_WINDOWS:
                yield from (
                    each.name for each in names if not re.fullmatch(ON_WINDOWS[module], each.name)
                )
            case ast.Attribute(ast.Name(module), name) if module in ON_WINDOWS:
                if not re.fullmatch(ON_WINDOWS[module], name):
                    yield f"{module}.{name}"
            case ast.keyword(name) if name in POSIX_KEYWORDS:
                yield name


def sources(*folders, but):
    for folder in folders:
        for path in (PACKAGE / folder).rglob("*.py"):
            if not (name := str(path.relative_to(PACKAGE))).startswith(but):
                yield name, path.read_text()


@pytest.mark.once
def test_reading_traces_needs_no_posix():
    assert list(posix_uses("import fcntl, os\nos.pread(os.path, prot=1)")) == [
        "fcntl",
        "os.pread",
        "prot",
    ]
    portable = sources(*PORTABLE, but=("model/system/", "model/helpers.py"))
    assert [(name, use) for name, source in portable for use in posix_uses(source)] == []

    standard = r"(Python|limits|math|string|std\w+)\.h"
    unread = [*ROOT.glob("native/store/*"), *ROOT.glob("native/formats/*")]
    for path in unread:
        text = path.read_text()
        assert all(re.fullmatch(standard, each) for each in re.findall(r"#include <(.*)>", text)), (
            path
        )
        own = {(path.parent / each).resolve() for each in re.findall(r'#include "(.*)"', text)}
        unread += own - set(unread)


def test_only_the_system_package_and_the_sampler_know_linux():
    others = sources(".", but=("model/system/", "sampler/"))
    assert [(name, use[0]) for name, source in others if (use := LINUX_ONLY.search(source))] == []
