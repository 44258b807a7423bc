"""Where clients listen, as users type it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tickscope.model.errors import OptionError

_MOST_ADDRESSES = 256
_PORTS = re.compile(r" *([0-9]{1,5})(?: *- *([0-9]{1,5}))? *")
_HOST = re.compile(
    r"[\w-]+(?:\.[\w-]+)*\.?|[0-9A-Fa-f:.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f.]*(?:%\w+)?", re.ASCII
)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _ports(text: str) -> range:
    found = _PORTS.fullmatch(text)
    if found is None or not 0 < int(found[1]) <= int(found[2] or found[1]) < 65536:
        raise OptionError(
            f"a port must be from 1 to 65535, or a range like 8087-8090, not {text!r}"
        )
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def _host(text: str) -> str:
    host = text.strip().removeprefix("[").removesuffix("]")
    if not _HOST.fullmatch(host) or max(map(len, host.split("."))) > 63:
        raise OptionError(f"{text!r} is not a host's name or address; give the port by itself")
    return host


def parse_addresses(hosts: Iterable[str], ports: Iterable[str]) -> list[Address]:
    """Every port of every host."""
    numbers = sorted({port for text in ports for each in text.split(",") for port in _ports(each)})
    names = list(dict.fromkeys(map(_host, hosts)))
    if len(names) * len(numbers) > _MOST_ADDRESSES:
        raise OptionError(f"at most {_MOST_ADDRESSES} ports can be watched at once")
    return [Address(name, port) for name in names for port in numbers]
