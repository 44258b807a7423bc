"""The viewer as a helper process, which outlives the program or the cell that asked for it."""

import os
import sys
from typing import NoReturn

from tickscope.cli.connector import Connector
from tickscope.formats.opening import explore
from tickscope.model import helpers
from tickscope.model.errors import TickscopeError
from tickscope.viewer.server import Viewer


def main() -> NoReturn:
    path, port, opens_browser = helpers.take_request()
    try:
        connector = Connector(os.path.dirname(path))
        viewer = Viewer([path], explore, connector, port, helpers.VIEWER_LINGER_SECONDS)
    except TickscopeError as error:
        helpers.refuse(error)
    helpers.reply(viewer.url, str(os.getpid()))
    if opens_browser:
        viewer.open_browser()
    viewer.serve_until_done()
    sys.exit(0)
