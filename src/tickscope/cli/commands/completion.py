"""Print a script that makes a shell complete commands, flags and names.

Put the line for your shell in its start-up file. zsh needs `compinit` before it.

  eval "$(tickscope completion bash)"
  eval "$(tickscope completion zsh)"
  tickscope completion fish | source
"""

import argparse

from tickscope.model.options import LEVELS, SOURCES
from tickscope.model.tables import COLUMNS

_PATHS = ("FILE", "IN", "OUT", "A", "B")
# Their commands check these themselves, with a better message than that of argparse.
_WORDS = {
    ("table", "name"): COLUMNS,
    ("convert", "table"): COLUMNS,
    **{(name, "disable"): SOURCES for name in ("run", "attach")},
    **{(name, "trigger_level"): LEVELS[:-1] for name in ("run", "attach", "capture")},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shell", choices=("bash", "zsh", "fish"), help="the shell that is to read it"
    )


def main(arguments: argparse.Namespace) -> int:
    import shtab

    from tickscope.cli.parser import build

    parser, commands = build()
    commands["run"].add_argument("program", metavar="FILE", nargs="*", help="the program")
    for name, command in commands.items():
        for action in command._actions:
            if action.metavar in _PATHS:
                vars(action)["complete"] = shtab.FILE
            elif words := _WORDS.get((name, action.dest)):
                action.choices = list(words)
    print(shtab.complete(parser, arguments.shell))
    return 0
