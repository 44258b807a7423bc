"""Which native sample speaks for which Python sample."""

import random
import struct
from collections import Counter

import numpy as np

from tickscope.collector.sampling.weaving import Weaver
from tickscope.sampler.native_stacks import NativeSample
from tickscope.sampler.python_sampler import SAMPLE

MS = 1_000_000
FIRST, SECOND = 0x7000_0000, 0x7000_1000


def woven(instructions, natives):
    """Each native is a name, and the instruction that it shows or None. They are 4 ms apart."""
    samples = np.zeros(len(instructions), SAMPLE)
    samples["time_ns"], samples["instruction"] = np.arange(len(samples)) * MS, instructions
    weaver = Weaver(4 * MS)
    weaver.add(
        NativeSample(0, 0, number * 4 * MS, name, False, struct.pack("q", shown) if shown else b"")
        for number, (name, shown) in enumerate(natives)
    )
    partners = weaver.partners(samples)
    return Counter((instructions[place], native.runs) for place, native in partners.items())


def test_the_way_into_a_call_does_not_speak_for_code_that_cannot_be_unwound():
    natives = [("generated", None)] * 50
    natives[25] = ("dispatch", FIRST)
    found = woven([FIRST] * 200, natives)
    assert found[FIRST, "dispatch"] == 4
    assert found[FIRST, "generated"] == 194


def test_code_that_cannot_be_unwound_does_not_take_over_a_call_beside_it():
    chance = random.Random(1)
    instructions = chance.choices([FIRST, SECOND], [6, 4], k=200)
    natives = chance.choices([("library", FIRST), ("generated", None)], [6, 4], k=50)
    found = woven(instructions, natives)
    assert found[FIRST, "library"] == instructions.count(FIRST)
