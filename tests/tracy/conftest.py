import functools
from pathlib import Path

import pytest
from peers import build
from support import shared


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Programs with a real client. `probe` is also a library."""
    folder = tmp_path_factory.mktemp("built")

    @functools.cache
    def program(name, release="0.13.1"):
        output = folder / release / name
        output.parent.mkdir(exist_ok=True)
        if name == "everything":
            return build(shared("tracy/programs/everything.cpp")[0], release, output)
        flags = ["-shared", "-fPIC"] * name.endswith(".so")
        return build(Path(__file__).with_name("programs") / "probe.cpp", release, output, *flags)

    return program
