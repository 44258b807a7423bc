"""A section and a zone for each test.

pytest --tickscope examples/test_primes.py
"""

import pytest

import tickscope as ts


@ts.zone
def primes_below(limit: int) -> list[int]:
    return [n for n in range(2, limit) if all(n % k for k in range(2, int(n**0.5) + 1))]


@pytest.fixture(scope="module")
def primes() -> list[int]:
    return primes_below(10_000)


@pytest.mark.parametrize("number", [7, 9973])
def test_is_prime(primes: list[int], number: int) -> None:
    assert number in primes


def test_count() -> None:
    assert len(primes_below(100)) == 25
