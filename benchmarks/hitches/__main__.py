"""Runs one of the programs, by its name."""

import importlib
import sys

from benchmarks.hitches.planting import PROGRAMS

if __name__ == "__main__":
    importlib.import_module(f"benchmarks.hitches.{sys.argv[1].partition('.')[0]}")
    PROGRAMS[sys.argv[1]].run()
