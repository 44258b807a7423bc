"""Zones in C, inside those of Python and on threads that C starts. It needs a C compiler.

tickscope run examples/native_zones.py
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import tickscope as ts

with tempfile.TemporaryDirectory() as folder:
    source, built = Path(__file__).with_suffix(".c"), f"{folder}/primes.so"
    flags = ["-O2", "-shared", "-fPIC", "-pthread", f"-I{ts.get_include()}"]
    subprocess.run(["cc", *flags, source, "-o", built], check=True)
    library = ctypes.CDLL(built)

for limit in (100_000, 200_000, 400_000):
    with ts.zone("count"):
        print(library.step(ctypes.c_long(limit)), "primes below", limit)
