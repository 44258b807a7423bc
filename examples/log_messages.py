"""Log records become messages, with no change to the program.

tickscope run examples/log_messages.py
"""

import logging
import time

import tickscope as ts

log = logging.getLogger("loader")


@ts.zone
def load(name: str) -> None:
    log.info("loading %s", name)
    time.sleep(0.01)
    if name == "missing.png":
        log.warning("%s is not there; using a placeholder", name)


logging.basicConfig(level=logging.INFO)
for asset in ("ship.png", "missing.png", "stars.png"):
    load(asset)
