"""Show traces in the browser, also while they are being recorded.

The URL goes to stdout. It holds a token, without which the server answers nothing.

  tickscope view trace.tick
"""

import argparse
import contextlib
import os


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="or folders; without any, it offers to connect"
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the URL")


def main(arguments: argparse.Namespace) -> int:
    from tickscope.cli.connector import Connector
    from tickscope.fleet.files import traces_in
    from tickscope.formats.opening import explore
    from tickscope.viewer.server import Viewer

    paths = [each for path in arguments.files for each in traces_in(path)]
    viewer = Viewer(paths, explore, Connector(os.getcwd()), arguments.port)
    print(viewer.url, flush=True)
    if not arguments.no_browser:
        viewer.open_browser()
    with contextlib.suppress(KeyboardInterrupt):  # the usual way to end it
        viewer.serve_until_done()
    return 0
