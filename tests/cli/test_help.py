"""`--help`, and completion in real shells."""

import os
import pty
import select
import shutil
import subprocess

import pytest
from support import need, wait_until

from tickscope.cli.parser import COMMANDS, build

TYPED_AND_COMPLETED = {
    "expl": "explain",
    "run --no-sam": "run --no-sample",
    "run --disable thr": "run --disable thread-names",
    "run --auto sim": "run --auto simulation.py",
    "stats --json gam": "stats --json game.tick",
    "stats game.tick --sort tot": "stats game.tick --sort total",
    "table game.tick gpu": "table game.tick gpu_zones",
    "capture -o gam": "capture -o game.tick",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_argument_is_explained(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    command = build()[1][name]
    assert [action.dest for action in command._actions if not action.help] == []
    lines = command.format_help().splitlines()
    examples = [line.strip() for line in COMMANDS[name].__doc__.splitlines() if line[:1] == " "]
    assert {f"  {each}" for each in examples} <= set(lines)


def prepared(work, shell):
    need(shutil.which(shell), shell)
    work.write("game.tick", "")
    work.write("simulation.py", "")
    work.write("script", work.cli("completion", shell).stdout)


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_tab_completes(work, shell):
    prepared(work, shell)
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", shell, {"bash": "--norc", "zsh": "-f"}[shell], "-i"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(work.folder), "TERM": "xterm"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shown = bytearray()

    def answer_to(keys):
        def has_answered():
            while select.select([ours], [], [], 0)[0]:
                shown.extend(os.read(ours, 1 << 16))
            return b"]=>" in shown and b"<42>" in shown.partition(b"]=>")[2]

        shown.clear()
        os.write(ours, keys.encode() + b"\n")
        wait_until(has_answered)
        return shown.partition(b"]=>")[0].rpartition(b"<=[")[2].decode()

    with subprocess.Popen(command, cwd=work.folder, env=environment, **streams) as process:
        try:
            start = "autoload -U compinit; compinit -u -D; " * (shell == "zsh")
            echo = 'tickscope() { printf "<=[%s]%s" "$*" "=>"; }; PS1="<$((6 * 7))>"'
            answer_to(f'{start}eval "$(cat script)"; {echo}; tickscope')
            found = {typed: answer_to(f"tickscope {typed}\t") for typed in TYPED_AND_COMPLETED}
        finally:
            os.close(ours)
            os.close(theirs)
            process.kill()
    assert found == TYPED_AND_COMPLETED


def test_fish_completes(work):
    prepared(work, "fish")
    lines = (f"complete -C 'tickscope {typed}' | head -1" for typed in TYPED_AND_COMPLETED)
    script = "function tickscope; end; source script; " + "; ".join(lines)
    process = work.call(["fish", "--no-config", "-c", script], env={"HOME": str(work.folder)})
    found = [line.split("\t")[0] for line in process.stdout.splitlines()]
    assert found == [each.split()[-1] for each in TYPED_AND_COMPLETED.values()], process.stderr
