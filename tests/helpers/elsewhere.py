"""A Python in which tickscope takes this machine for a Mac, and that lacks what a Mac lacks."""

import os
import site
import venv

_START = """
import _socket, os, site, sys, time

session = os.environ.pop("TICKSCOPE_SESSION", None)  # so that it joins only afterwards
for folder in {folders!r}:
    site.addsitedir(folder)
from tickscope.model import system

system.PLATFORM = "darwin"
for module, names in (
    (os, "sched_getaffinity posix_fallocate pidfd_open memfd_create eventfd pipe2 fdatasync"),
    (time, "CLOCK_BOOTTIME"),
    (_socket, "AF_NETLINK TCP_KEEPIDLE TCP_USER_TIMEOUT"),
):
    for name in names.split():
        vars(module).pop(name, None)
        if name in getattr(module, "__all__", ()):
            module.__all__.remove(name)

def refuse_linux_files(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        if str(arguments[0]).startswith(("/proc", "/sys", "/dev/shm")):
            with open({log!r}, "a") as file:
                print(arguments[0], sys._getframe(1).f_code.co_filename, file=file)
            raise FileNotFoundError(2, "a Mac has no such file", arguments[0])

sys.addaudithook(refuse_linux_files)
if session:
    from tickscope.recorder.control import follow

    os.environ["TICKSCOPE_SESSION"] = session
    follow(session)
"""


class Elsewhere:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python, self._log = folder / "bin/python", folder / "refused.txt"
        self.tickscope = [self.python, "-m", "tickscope"]
        packages = next(folder.glob("lib/*/site-packages"))
        folders = list(filter(os.path.isdir, site.getsitepackages()))
        (packages / "as_a_mac.py").write_text(_START.format(folders=folders, log=str(self._log)))
        (packages / "as_a_mac.pth").write_text("import as_a_mac")
        self._log.touch()

    def refused(self):
        """The files of Linux that tickscope's processes tried to open."""
        return [line for line in self._log.read_text().splitlines() if "/tickscope/" in line]
