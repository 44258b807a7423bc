"""Runs real programs under the real command, and reads what they recorded."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

import pytest

import tickscope

TICKSCOPE = [sys.executable, "-m", "tickscope"]
EXAMPLES = Path(__file__).parents[2] / "examples"
SANITIZED = "ASAN_OPTIONS" in os.environ

# With TICKSCOPE_CLOCK=manual, time passes only by `spend`, so durations are exact.
PRELUDE = """\
import os, sys, tickscope as ts
from tickscope.recorder._native import set_manual_clock
_now = [0]
def spend(ns):
    _now[0] += ns
    set_manual_clock(_now[0])
"""


def need(available, what):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_module(name):
    if name == "gevent" and sys.version_info >= (3, 14):
        pytest.skip("gevent is left out from 3.14 on, since it has no free-threaded wheel")
    if name in ("gevent", "greenlet") and SANITIZED:
        pytest.skip("greenlet copies whole C stacks, with the sanitizer's guard bytes in them")
    need(importlib.util.find_spec(name), f"the package {name}")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def holder_of(path):
    """The pid of the collector that has this trace open."""
    for descriptor in Path("/proc").glob("[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if descriptor.readlink() == path and int(descriptor.parts[2]) != os.getpid():
                return int(descriptor.parts[2])
    return None


def with_small_mount(folder, size, command):
    """The command, in a mount namespace of its own where `folder` is a small tmpfs."""
    prefix = ["unshare", "--mount"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    script = f'mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"'
    wrapper = [*prefix, "sh", "-c", script, str(folder)]
    works = shutil.which("unshare") and subprocess.run([*wrapper, "true"], capture_output=True)
    need(works and works.returncode == 0, "the right to make a mount namespace")
    return [*wrapper, *command]


class Recorded:
    def __init__(self, path, process=None):
        self.path, self.process = path, process
        self.trace = tickscope.open(path)

    def rows(self, table):
        return list(self.trace.table(table))

    def zones(self, name=None):
        """The program's own zones, in the order in which they began."""
        rows = [row for row in self.rows("zones") if row["kind"] not in ("gc", "import")]
        wanted = [row for row in rows if name in (None, row["name"])]
        return sorted(wanted, key=lambda row: (row["start_ns"], row["zone_id"]))

    def zone(self, name):
        (zone,) = self.zones(name)
        return zone

    def parent(self, zone):
        names = {row["zone_id"]: row["name"] for row in self.rows("zones")}
        return names.get(zone["parent_id"])

    def times(self, name):
        return [(zone["dur_ns"], zone["run_ns"], zone["self_ns"]) for zone in self.zones(name)]

    def attributes(self, zone):
        rows = self.rows("attributes")
        return {row["key"]: row["value"] for row in rows if row["zone_id"] == zone["zone_id"]}

    @property
    def counts(self):
        counts = Counter()
        for row in self.trace.stats()["zones"]:
            if row["kind"] not in ("gc", "import"):
                counts[row["name"]] += row["count"]
        return counts

    @property
    def problems(self):
        counts = Counter()
        for row in self.rows("problems"):
            counts[row["kind"]] += row["count"]
        for kind in (
            "slow_clock",
            "torn_samples",
            "no_native_stacks",
            "coarse_scheduler",
        ):  # which are about the machine
            del counts[kind]
        return dict(counts)


class Workspace:
    def __init__(self, folder):
        self.folder = folder.resolve()
        self.output = self.folder / "out.tick"
        self.started = []

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        return path

    def app(self, source):
        return self.write("app.py", PRELUDE + textwrap.dedent(source))

    def _keywords(self, env, keywords):
        inherited = {key: value for key, value in os.environ.items() if "TICKSCOPE" not in key}
        inherited["TICKSCOPE_DISABLE"] = (
            "gil,samples,scheduler,usage"  # they differ from run to run
        )
        return {"cwd": self.folder, "env": inherited | (env or {}), "encoding": "utf-8"} | keywords

    def call(self, command, env=None, **keywords):
        keywords.setdefault("input", "")
        keywords = self._keywords(env, keywords)
        return subprocess.run(command, capture_output=True, timeout=200, **keywords)

    def cli(self, *arguments, **keywords):
        return self.call([*TICKSCOPE, *map(str, arguments)], **keywords)

    def spawn(self, command, env=None, **keywords):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        keywords = self._keywords(env, pipes | {"start_new_session": True} | keywords)
        self.started.append(subprocess.Popen(command, **keywords))
        return self.started[-1]

    def spawn_run(self, source, *flags, **keywords):
        self.app(source)
        return self.spawn([*TICKSCOPE, "run", "-fo", self.output, *flags, "app.py"], **keywords)

    def run(self, source, *flags, exact=False, status=0, env=None, problems=()):
        """Record `source`. The trace must have just these kinds of problem, unless that is None."""
        self.app(source)
        env = (env or {}) | ({"TICKSCOPE_CLOCK": "manual"} if exact else {})
        if exact and "gc" not in source:  # a collection can come anywhere, and adds a zone
            flags = ("--disable=gc", *flags)
        process = self.cli("run", "-fo", self.output, *flags, "app.py", env=env)
        return self._checked(process, status, problems)

    def example(self, name, *flags, arguments=(), env=None, problems=()):
        """Record a program of `examples/`, as `run` does."""
        command = ["run", "-fo", self.output, *flags, EXAMPLES / name, *arguments]
        return self._checked(self.cli(*command, env=env), 0, problems)

    def _checked(self, process, status, problems):
        assert process.returncode == status, process.stderr
        recorded = Recorded(self.output, process)
        if problems is not None:
            assert set(recorded.problems) == set(problems), recorded.rows("problems")
        return recorded

    def python(self, source, status=0, **keywords):
        """Run `source` without the command."""
        self.app(source)
        process = self.call([sys.executable, "app.py"], **keywords)
        assert process.returncode == status, process.stderr
        return process

    def read(self, name="out.tick"):
        return Recorded(self.folder / name)


def shared(pattern):
    """Files of others, which lie beside the checkout."""
    found = sorted((Path(__file__).parents[3] / "shared").glob(pattern))
    need(found, f"../shared/{pattern}")
    return found


def unprivileged(command, folder, must_change=False):
    """The command as nobody, who may write to `folder`. Python itself may lie in root's home."""
    if os.geteuid() != 0:
        need(not must_change, "root, to become another user")
        return command
    need(shutil.which("setpriv"), "setpriv")
    folder.chmod(0o777)
    user = ["--reuid=65534", "--regid=65534", "--clear-groups", "--securebits=+no_setuid_fixup"]
    return [
        "setpriv",
        *user,
        "--inh-caps=+dac_read_search",
        "--ambient-caps=+dac_read_search",
        *command,
    ]


_DENY_PERF_EVENTS = """
import ctypes, errno, os, struct, sys
number = {"x86_64": 298, "aarch64": 241}[os.uname().machine]
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50000 | errno.EPERM), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in rules))
prctl, zeros = ctypes.CDLL(None).prctl, [ctypes.c_long(0)] * 3
assert prctl(38, ctypes.c_long(1), *zeros) == 0
assert prctl(22, ctypes.c_long(2), struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


def without_perf_events(command):
    """The command under a container's filter, where perf_event_open fails with EPERM."""
    return [sys.executable, "-Sc", _DENY_PERF_EVENTS, *command]
