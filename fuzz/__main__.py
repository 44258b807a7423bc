"""Fuzzes one parser, guided by the coverage of its Python and its C, under ASan and UBSan.

In an environment of its own, with clang installed:

    CC=clang CFLAGS=-fsanitize=fuzzer-no-link TICKSCOPE_SANITIZE=ON pip install atheris -e .
    python -m fuzz tick --minutes 15

Findings are saved in FOLDER/TARGET/findings. Once one is fixed, gzip its input into
fuzz/findings/TARGET, where tests/test_fuzz.py tries it from then on.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

from fuzz import targets

_SANITIZER = (
    "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16:"
    # A huge allocation then shows as a MemoryError, with its traceback.
    "allocator_may_return_null=1:max_allocation_size_mb=600"
)
_FLAGS = (
    "-timeout=120 -rss_limit_mb=3000 -malloc_limit_mb=1000000 -max_len=100000 -len_control=0 "
    "-print_funcs=0 -print_final_stats=1"
)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _plant_seeds(name: str, corpus: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(targets.load(name).seeds(Path(folder))):
            (corpus / f"seed-{number}").write_bytes(seed)


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m fuzz", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("target", choices=targets.NAMES)
    parser.add_argument("--minutes", type=float, default=15, help="of CPU time")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    arguments = parser.parse_args()
    name, folder = arguments.target, arguments.folder / arguments.target
    if "LD_PRELOAD" not in os.environ:  # the extensions cannot be loaded without it
        # libFuzzer looks for a custom mutator only as it is loaded.
        (hook,) = Path(atheris.__file__).parent.glob("custom_mutator.*.so")
        runtime = f"{atheris.path()}/asan_with_fuzzer.so {hook}"
        os.environ.update(LD_PRELOAD=runtime, ASAN_OPTIONS=_SANITIZER, PYTHONMALLOC="malloc")
        os.execv(sys.executable, sys.orig_argv)
    for each in (corpus := folder / "corpus", findings := folder / "findings"):
        each.mkdir(parents=True, exist_ok=True)
    _plant_seeds(name, corpus)
    flags = [str(corpus), *_FLAGS.split(), f"-artifact_prefix={findings}/"]
    # A sanitizer's report ends the worker. The next takes up the corpus.
    while (left := arguments.minutes * 60 - _cpu_seconds()) > 0:
        subprocess.run(
            [sys.executable, "-m", "fuzz.worker", name, str(findings), str(left), *flags]
        )
    found = sorted(path.name for path in findings.iterdir() if path.suffix != ".txt")
    print(f"{_cpu_seconds():.0f} s of CPU time, {len(found)} findings", *found, sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
