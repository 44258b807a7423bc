"""Runs the examples of the manual and of `--help`, among stand-ins for the user's files and names."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
from manual import ROOT, examples
from support import Workspace, need_module

from tickscope.cli.parser import COMMANDS

pytestmark = pytest.mark.once
HERE, PYTHON = Path(__file__).parent, shlex.quote(sys.executable)

APP = """
import tickscope as ts
for _ in range(3):
    with ts.zone("physics"), ts.zone("handle"): pass
    ts.frame()
"""
LONG_GAME = """
import threading
def render():
    for index in range(1300):
        with ts.zone("physics"), ts.zone("handle"): spend(4_000_000)
        ts.plot("bodies", index), ts.frame()
threading.Thread(target=render, name="render").start()
"""
SHELL = f"""
set -e
tickscope() {{ {PYTHON} {shlex.quote(str(HERE / "command.py"))} "$@"; }}
pytest() {{ {PYTHON} -m pytest "$@"; }}
python() {{ [ "$2" = benchmarks ] || {PYTHON} "$@"; }}
pip() {{ :; }}
tracy-capture() {{ :; }}
"""
WORLD = "typedef struct { int count, *bodies; } World; static void move(int *body) { ++*body; }\n"
IN_HELP = [
    line + "\n"
    for module in COMMANDS.values()
    for line in module.__doc__.splitlines()
    if line.startswith("  tickscope ") and "source" not in line
]
SCRIPTS = examples("sh") | {"--help": ["cp -r job before; cp -r job after\n", *IN_HELP]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("files"))
    work.app(LONG_GAME).rename(work.folder / "game.py")
    work.cli("run", "-o", "out.tick", "game.py", env={"TICKSCOPE_CLOCK": "manual"})
    work.cli("convert", ROOT / "tests/store/released/version-1.tick", "game.tracy")
    (work.folder / "job").mkdir()
    traces = "trace game web server client a b game-snapshot-0001 job/0 job/1"
    for name in traces.split():
        shutil.copy(work.output, work.folder / f"{name}.tick")
    for name in ("app.py", "game.py", "old/game.py", "new/game.py"):
        work.write(name, APP)
    work.write("test_app.py", "def test_app(): assert True")
    work.write("query.sql", "select count(*) from zones")
    work.write("world.c", WORLD + examples("c")["docs/native.md"][0])
    work.write("examples/game.py", (ROOT / "examples/game.py").read_text())
    return work.folder


@pytest.fixture
def home(work, files):
    for name in ("duckdb", "pyarrow"):
        need_module(name)
    shutil.copytree(files, work.folder, dirs_exist_ok=True)
    return work


@pytest.mark.parametrize("page", SCRIPTS)
def test_commands(home, page):
    if page == "README.md":
        for side in ("before", "after"):
            shutil.copytree(home.folder / "job", home.folder / side)
    process = home.call(["bash", "-c", SHELL + "set -x\n" + "".join(SCRIPTS[page])])
    assert process.returncode == 0, process.stderr


def test_python(home):
    for name in ("numba", "opentelemetry", "pandas", "polars", "pyopencl", "vulkan", "wgpu"):
        need_module(name)
    paths = [
        home.write(f"{Path(page).stem}_{number}.py", source)
        for page, sources in examples("python").items()
        for number, source in enumerate(sources)
    ]
    for name in ("game.tick", "trace.tick"):
        (home.folder / name).unlink()
    shutil.copy(ROOT / "tests/store/released/version-1.tick", home.folder / "read.tick")
    process = home.cli("run", "-o", "all.tick", HERE / "stand_ins.py", *paths)
    assert process.returncode == 0, process.stderr
    assert home.read("game.tick").counts == {"step": 100, "physics": 100}
    counts = home.read("all.tick").counts
    assert (counts["collide"], counts["sweep"], counts["resize"]) == (1, 10, 1)
