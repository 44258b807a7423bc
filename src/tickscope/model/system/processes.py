"""What the system says of a process. Outside Linux, only whether it is there."""

from __future__ import annotations

import os
import stat

from tickscope.model.system import is_linux, kernel_path, read_kernel_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

_STATE, _PARENT, _START = 0, 1, 19  # in `stat_of`


def apart(*descriptors: int) -> dict[str, Any]:
    """Keywords for `subprocess`: Ctrl-C does not reach the child, and it gets these open files."""
    return {"start_new_session": True, "pass_fds": descriptors}


def listing(folder: str) -> list[str]:
    try:
        return os.listdir(kernel_path(folder))
    except OSError:
        return []


def stat_of(pid: int) -> list[bytes]:
    """The fields after its name."""
    return read_kernel_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def status_of(pid: int | str) -> dict[bytes, bytes]:
    lines = read_kernel_file(f"/proc/{pid}/status").splitlines()
    return dict(line.partition(b":")[::2] for line in lines)


def exists(pid: int) -> bool:
    """One that has ended does, until its parent collects it."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def birth_of(pid: int) -> bytes | None:
    """What tells it from a later process with its pid. None unless it is running."""
    if not is_linux():
        return b"" if 0 < pid < 2**31 and exists(pid) else None
    fields = stat_of(pid)
    return fields[_START] if fields and fields[_STATE] != b"Z" else None


def pid_namespace() -> int:
    try:
        return os.stat(kernel_path("/proc/self/ns/pid")).st_ino
    except OSError:
        return 0


def children_of(pid: int) -> Iterator[int]:
    for thread in listing(f"/proc/{pid}/task"):
        yield from map(int, read_kernel_file(f"/proc/{pid}/task/{thread}/children").split())


def family_of(roots: Iterable[int]) -> Iterator[int]:
    """These and their descendants, each once."""
    unvisited, seen = [*roots], set[int]()
    while unvisited:
        if (pid := unvisited.pop()) not in seen:
            seen.add(pid)
            unvisited += children_of(pid)
            yield pid


def parent_of(pid: int) -> int | None:
    return int(fields[_PARENT]) if (fields := stat_of(pid)) else None


def user_of(pid: int) -> int | None:
    """The effective one."""
    users = status_of(pid).get(b"Uid", b"").split()
    return int(users[1]) if users else None


def command_of(pid: int) -> list[str]:
    command = read_kernel_file(f"/proc/{pid}/cmdline").rstrip(b"\0")
    return command.decode(errors="backslashreplace").split("\0") if command else []


def variable_of(pid: int, name: str) -> str | None:
    """As it was when the process started."""
    entries = read_kernel_file(f"/proc/{pid}/environ").split(b"\0")
    value = dict(each.partition(b"=")[::2] for each in entries).get(name.encode())
    return None if value is None else value.decode(errors="replace")


def python_command(pid: int) -> list[str] | None:
    """The command line of a process, if it is a Python interpreter."""
    try:
        program = os.path.basename(os.readlink(kernel_path(f"/proc/{pid}/exe")))
    except OSError:
        return None
    return command_of(pid) if program.startswith(("python", "pypy")) else None


def has_mapped(pid: int, path: str) -> bool:
    return os.fsencode(os.path.basename(path)) in read_kernel_file(f"/proc/{pid}/maps")


def seccomp_filters_of(pid: int | str) -> list[bytes]:
    """Its mode and its number of filters."""
    return [value for key, value in status_of(pid).items() if key.startswith(b"Seccomp")]


def missing_right(pid: int) -> str:
    """Why this process may not read that one's memory, and what would let it."""
    scope = read_kernel_file("/proc/sys/kernel/yama/ptrace_scope").strip().decode()
    if set(status_of(pid).get(b"Uid", b"").split()) - {b"%d" % os.geteuid()}:
        return "it belongs to another user; run as that user, or with CAP_SYS_PTRACE"
    if scope not in ("", "0"):
        return f"kernel.yama.ptrace_scope is {scope}; set it to 0, or run with CAP_SYS_PTRACE"
    return (
        "reading its memory is denied; that needs CAP_SYS_PTRACE if it is not dumpable, "
        "and a seccomp profile that allows process_vm_readv"
    )


def _open_files(pid: int) -> Iterator[tuple[str, str]]:
    """The link to each, and where that leads."""
    for descriptor in listing(f"/proc/{pid}/fd"):
        try:
            yield (link := f"/proc/{pid}/fd/{descriptor}"), os.readlink(link)
        except OSError:  # it was closed meanwhile
            continue


def sockets_of(pid: int) -> set[int]:
    """Their inodes."""
    return {int(target[8:-1]) for _, target in _open_files(pid) if target.startswith("socket:[")}


def files_beside(pid: int, written: os.stat_result) -> list[str]:
    """All that it has open, provided that it has that file open for writing."""
    files = list(_open_files(pid))
    for link, _ in files:
        try:
            if os.lstat(link).st_mode & stat.S_IWUSR and os.path.samestat(os.stat(link), written):
                return [target for _, target in files]
        except OSError:
            continue
    return []
