"""Where files go, and the one way to write them."""

import hashlib
import json
import os
import re
import sys
import uuid
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from caseeval.errors import InputError, StorageError

SUBFOLDER = "CASEEVAL_SUBFOLDER"
STORE = "CASEEVAL_STORE"


def root() -> Path:
    """The working folder. JupyterLab starts kernels in notebooks/, which counts as its parent."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def located(path: str | Path) -> Path:
    """Where a user's path leads: from the workspace, unless it names a file beside the notebooks.

    So a notebook means the same file whether its kernel started in notebooks/ or above it.
    """
    path = Path(path).expanduser()
    beside = root() / "notebooks" / path
    if path.exists() or path.is_absolute():
        return path
    if beside.exists():
        return beside
    is_from_here = root() == Path.cwd() or ".." in path.parts
    return path if is_from_here else root() / path


def reports() -> Path:
    return root() / "reports" / os.environ.get(SUBFOLDER, "")


def figures() -> Path:
    return root() / "figures" / os.environ.get(SUBFOLDER, "")


def state(make: bool = True) -> Path:
    """The folder for the call store and the locks. It keeps itself out of git."""
    folder = root() / Path(os.environ.get(STORE, "")).expanduser() / ".caseeval"
    if make and not (folder / ".gitignore").exists():
        write(folder / ".gitignore", "*\n")
    return folder


def bundled(name: str) -> Path:
    """data/, notebooks/ or the first notebook, from an installed wheel or from the checkout."""
    package = Path(__file__).parent
    return package / "bundled" / name if (package / "bundled").is_dir() else package.parent / name


def shown(path: Path) -> str:
    """A path that can be shared: it gives away no folder above the workspace."""
    path = path.absolute()
    return path.relative_to(root()).as_posix() if path.is_relative_to(root()) else path.name


def file_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+=@-]{0,119}", name):
        raise InputError(
            f'"{name}" cannot name a file. Use up to 120 letters, digits, spaces and "._-".'
        )
    return name


def digest(value: Any, length: int = 16) -> str:
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def write(path: str | Path, content: str | bytes | Iterable[str]) -> Path:
    """Write atomically, so that a crash or a full disk leaves the earlier file whole."""
    path = located(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    pieces: Iterable[str | bytes] = [content] if isinstance(content, str | bytes) else content
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.writelines(map(_as_bytes, pieces))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another place, then "
            "run again; earlier files are unharmed."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    return path


def keep(*paths: Path, as_name: str | None = None) -> None:
    """The one rule: what a write would lose is copied first, and that is said.

    The copies go in earlier/, under one mark since they belong together; or beside, `as_name`.
    """
    contents = {path: path.read_bytes() for path in paths if path.is_file()}
    mark = f"{zlib.crc32(b''.join(contents.values())):08x}"
    for path, content in contents.items():
        name = f"{as_name}-{mark}" if as_name else f"earlier/{path.stem}.{mark}"
        kept = write(path.parent / f"{name}{path.suffix}", content)
    if contents:
        print(f"The earlier {path.name} is kept as {shown(kept)}.", file=sys.stderr)


def replace(contents: Mapping[Path, str | bytes]) -> None:
    """Write files that belong together. If that would change any, they are kept first."""
    files = {located(path): _as_bytes(content) for path, content in contents.items()}
    if any(path.is_file() and path.read_bytes() != content for path, content in files.items()):
        keep(*files)
    for path, content in files.items():
        write(path, content)


def _as_bytes(piece: str | bytes) -> bytes:
    return piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece
