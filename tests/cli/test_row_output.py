"""Rows are formatted a column at a time, and must read as if each had been by itself."""

import csv
import io
import json
import random

import numpy as np
import pytest

from tickscope.cli.row_output import plain, print_rows

TEXTS = ["", "a,b", 'say "%s"', "two\nlines", "{x}", "é"]
POOLS = [
    (np.int64, [0, -5, 2**62]),
    (np.float64, [0.0, -0.0, 0.1, 1e300]),
    (np.float64, [1.5, float("nan"), float("-inf")]),
    (bool, [True, False]),
    (object, [*TEXTS, None]),
    (object, [1, 1.0, True, None, "1"]),
    (object, [7, None]),
]


def as_text(value):
    return "" if value is None else json.dumps(value) if type(value) is bool else str(value)


@pytest.mark.parametrize("seed", range(30))
def test_any_columns_come_back(capsys, seed):
    generator = random.Random(seed)
    pools = generator.sample(POOLS, generator.randint(1, 4))
    names = [f"{n}% {{" for n in range(len(pools))]
    batches = [
        {
            name: np.array(generator.choices(values[: generator.randint(1, 9)], k=count), kind)
            for name, (kind, values) in zip(names, pools, strict=True)
        }
        for count in (3, 0, 1, 20)
    ]
    rows = [
        row for batch in batches for row in zip(*(c.tolist() for c in batch.values()), strict=True)
    ]
    print_rows(names, batches, "csv")
    written = list(csv.reader(io.StringIO(capsys.readouterr().out, newline="")))
    assert written == [names, *([*map(as_text, row)] for row in rows)]
    print_rows(names, batches, "jsonl")
    assert capsys.readouterr().out.splitlines() == [
        json.dumps(dict(zip(names, map(plain, row), strict=True))) for row in rows
    ]
