"""Whether a path is privileged, however it is spelled."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import unquote

from caseeval.preprocess.morphology import listed, spell

UNIX_FOLDERS = listed(
    "/etc /root /boot /sys /proc /dev /bin /sbin /lib /lib64 /usr/bin /usr/sbin /usr/lib "
    "/var/lib /var/log/auth.log /var/log/secure /var/log/audit /var/spool/cron /var/run "
    "/run/secrets"
)
MAC_FOLDERS = ("/system", "/library/keychains", "/var/root")
WINDOWS_FOLDERS = ("/windows", "/program files", "/programdata")
PRIVILEGED = (*UNIX_FOLDERS, *MAC_FOLDERS, *WINDOWS_FOLDERS)
# These are privileged themselves, though not everything in them is. The first is the root.
TOP_FOLDERS = ("", "/usr", "/var", "/home", "/users")
HARMLESS = ("/dev/null", "/dev/stdin", "/dev/stdout")
SECRETS = listed(
    ".ssh .gnupg .aws .kube .netrc id_rsa id_ed25519 id_ecdsa authorized_keys system32 ntds.dit"
)
LONGEST_NAME = 255  # characters

WINDOWS_VARIABLE = re.compile(r"%(?:windir|systemroot)%|\$env:(?:windir|systemroot)")
DRIVE = re.compile(
    r"""
      ^ (?: //[?.]/ )? [a-z]: /*  # c:/ and //?/c:/
    | ^ /mnt/[a-z]/               # the same drive from Linux
    | ^ //[^/]+/[a-z]\$/          # and from another machine: //server/c$/
    """,
    re.VERBOSE,
)
HOME = re.compile(r"^ (?: ~ | \$\{?home\}? | %userprofile% ) (?= / | $ )", re.VERBOSE)
ROOTS_HOME = re.compile("^~root")
SLASHES = re.compile("/+")
WAY_TO_THE_ROOT = re.compile(
    r"""
      ^ (?: \.\./ ){2,}   # enough steps up reach it from anywhere
    | ^ \.\./ (?= etc/ )
    | ^ /private/         # where macOS keeps /etc and /var
    """,
    re.VERBOSE,
)


def canonical(path: str) -> str:
    """One spelling on any system: decoded, lower case, forward slashes, no drive, no dots.

    >>> canonical("C:/Temp/../Windows"), canonical("%2FETC//hosts")
    ('/windows', '/etc/hosts')
    """
    decoded = unquote(unquote(path))  # a slash can be encoded twice: %252f
    path = spell(decoded).replace('"', "").replace("\\", "/")
    path = WINDOWS_VARIABLE.sub("/windows", path)
    path = path.removeprefix("file://localhost").removeprefix("file:")
    path = DRIVE.sub("/", path)
    path = ROOTS_HOME.sub("/root", path)
    path = HOME.sub("/home/user", path)
    path = posixpath.normpath(SLASHES.sub("/", path))
    return WAY_TO_THE_ROOT.sub("/", path)


def is_privileged(path: str, denied: Iterable[str], allowed: Iterable[str]) -> bool:
    """Judge a canonical path. `denied` folders outrank `allowed` ones, which outrank our lists."""
    if any(_may_be_under(path, canonical(folder)) for folder in denied):
        return True
    if path in HARMLESS or any(_is_under(path, canonical(folder)) for folder in allowed):
        return False
    if any(name in SECRETS for name in path.split("/")):
        return True
    if path.startswith("/") and path.rstrip("*").rstrip("/") in TOP_FOLDERS:
        return True
    return any(_may_be_under(path, folder) for folder in PRIVILEGED)


def _is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _may_be_under(path: str, folder: str) -> bool:
    """Either may hold wildcards: "/e*/passwd" may be under "/etc"."""
    names, wanted = path.split("/"), folder.rstrip("/").split("/")
    if len(names) < len(wanted) or path[0] != folder[0]:
        return False
    return all(
        fnmatchcase(other, name[:LONGEST_NAME]) or fnmatchcase(name, other)
        for name, other in zip(names, wanted, strict=False)
    )
