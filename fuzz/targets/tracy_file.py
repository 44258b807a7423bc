"""Tracy's captures. An input is the payload, or, if it begins as a file does, the whole file."""

import contextlib
import io
from pathlib import Path

from fuzz.mutating import Mutator
from fuzz.samples import samples
from fuzz.targets import chrome
from tickscope.formats import opening
from tickscope.formats.tracy_file import container, versions, writer
from tickscope.formats.tracy_file.container import Compression, UnreadableError
from tickscope.formats.tracy_file.passing.context import Changes
from tickscope.formats.tracy_file.passing.passage import Passage


def _packed(payload: bytes, *, is_zstandard: bool = False) -> bytes:
    with container.Packer(file := io.BytesIO(), Compression(is_zstandard, 1, 1)) as packer:
        packer.write(payload)
    return file.getvalue()


def seeds(folder: Path) -> list[bytes]:
    with opening.explore(str(chrome.make_file(chrome.seeds(folder)[0], folder))) as trace:
        writer.write_payload(trace, (own := bytearray()).extend, iter, version=versions.NEWEST)
    payloads = [bytes(own)]
    for path in samples("tracy/captures/*/everything.tracy", 10_000):
        with path.open("rb") as file:  # most of it is source text, where a change does nothing
            Passage(file, (payload := bytearray()).extend, Changes(without=["sources"]))
        payloads.append(bytes(payload))
    return [*payloads, _packed(payloads[0]), _packed(payloads[0], is_zstandard=True)]


def mutate(data: bytes, mutator: Mutator) -> bytes:
    """Everything after a change of length is misread, so most changes keep it."""
    for _ in range(mutator.choice([1, 2, 4, 16])):
        start = mutator.randrange(len(data) or 1)
        piece = mutator.bytes(data[start : start + 16], may_resize=mutator.random() < 0.03)
        data = data[:start] + piece + data[start + 16 :]
    return data


def make_file(data: bytes, folder: Path) -> Path:
    (path := folder / "input.tracy").write_bytes(data)
    if not container.is_tracy(str(path)):
        path.write_bytes(_packed(data))
    # `update` and `csvexport` have a reader of their own.
    with path.open("rb") as file, contextlib.suppress(UnreadableError):
        Passage(file, changes=Changes(), is_self=True)
    return path
