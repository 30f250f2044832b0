"""Whether another user could have put code in a file that we are about to load."""

import contextlib
import grp
import os
import pwd
import stat
from pathlib import Path


def _is_own_group(group: int) -> bool:
    """Many systems give each user a group, and let it write what the user makes."""
    with contextlib.suppress(KeyError):
        entry, user = grp.getgrgid(group), pwd.getpwuid(os.geteuid()).pw_name
        return entry.gr_name == user and set(entry.gr_mem) <= {user}
    return False


def _has_access_list(path: Path) -> bool:
    with contextlib.suppress(OSError):  # a file system that has none
        return "system.posix_acl_access" in os.listxattr(path)
    return False


def _is_open_to_others(path: Path) -> bool:
    """Those who can write this package can run code here anyway, and are not others."""
    status, package = path.stat(), Path(__file__).stat()
    if status.st_uid not in (0, os.geteuid(), package.st_uid):
        return True
    if status.st_mode & stat.S_ISVTX and path.is_dir():  # as /tmp: an entry is its owner's
        return False
    if status.st_mode & stat.S_IWOTH:
        return True
    if not status.st_mode & stat.S_IWGRP:  # with an access list, this bit caps all its entries
        return False
    writes_package = status.st_gid == package.st_gid and package.st_mode & stat.S_IWGRP
    return _has_access_list(path) or not (writes_package or _is_own_group(status.st_gid))


def open_to_others(path: Path) -> Path | None:
    """The file, or a folder above it, through which another user could change it."""
    path = path.resolve()
    return next(filter(_is_open_to_others, [path, *path.parents]), None)
