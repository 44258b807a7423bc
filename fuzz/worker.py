"""The process that libFuzzer drives. It keeps one input for each kind of exception, and goes on."""

import gc
import os
import re
import signal
import sys
import time
import traceback
from pathlib import Path
from types import FunctionType

import atheris

from fuzz import mutating, targets, trial

_HANG_SECONDS = 8  # of CPU time
_WATCHED = re.compile("/tickscope/(collector|formats|query|store|viewer/routes)/")


class _Hang(BaseException):
    """Not an `Exception`, which the code under test may catch."""


def _interrupt(*_: object) -> None:
    raise _Hang


def _kind(error: BaseException) -> str:
    ours = [each for each in traceback.extract_tb(error.__traceback__) if "/src/" in each.filename]
    place = f"{Path(ours[-1].filename).stem}.{ours[-1].name.strip('<>')}" if ours else "harness"
    return f"{type(error).__name__.strip('_')}-{place}"


def _instrument() -> None:
    """Function by function, since Atheris's import hook cannot see into an editable install."""
    for each in gc.get_objects():
        is_function = type(each) is FunctionType and "<locals>" not in each.__code__.co_qualname
        if is_function and (found := _WATCHED.search(each.__code__.co_filename)):
            # Following comparisons helps with magic values, and costs much.
            each.__code__ = atheris.patch_code(each.__code__, found[1] == "formats")


def main(name: str, findings: Path, cpu_seconds: float, flags: list[str]) -> None:
    del os.environ["LD_PRELOAD"]  # the symbolizer cannot start with it
    sys.modules["capstone"] = None  # type: ignore[assignment]  # it cannot be loaded beside ASan
    target = targets.load(name)
    _instrument()

    def run(data: bytes) -> None:
        if time.process_time() > cpu_seconds:
            signal.raise_signal(signal.SIGUSR1)  # libFuzzer's own way to end
        try:
            signal.setitimer(signal.ITIMER_PROF, _HANG_SECONDS)
            trial.attempt(target, data, trial.FEW_QUESTIONS)
        except (Exception, _Hang) as error:
            if not (path := findings / _kind(error)).exists():
                path.write_bytes(data)
                Path(f"{path}.txt").write_text(traceback.format_exc(), errors="backslashreplace")
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def mutate(data: bytes, most_bytes: int, seed: int) -> bytes:
        mutator = mutating.Mutator(seed)
        mutator.guided = atheris.Mutate
        return target.mutate(data, mutator)[:most_bytes]

    signal.signal(signal.SIGPROF, _interrupt)
    atheris.Setup([name, *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
