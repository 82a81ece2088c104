"""Writing a file so that it is either complete or as it was."""

import contextlib
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from symme.errors import InputError

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MAX_LINKS = 40
"""As many as Linux follows."""


@contextlib.contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block ends without an error.

    A symbolic link is followed, and a file that is replaced keeps its permissions. A device,
    a pipe or an open stream such as /dev/stdout is written to, and never replaced.
    """
    try:
        if is_stream(path):
            yield (contents := io.BytesIO())
            with _open_stream(path) as file:
                file.write(contents.getbuffer())
            return
        target = Path(os.path.realpath(path))
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
        draft = target.with_name(f".symme-{secrets.token_hex(8)}.tmp")
        try:
            with open(draft, "xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether a path names a device, a pipe or an open descriptor, and not a file of its own."""
    return (os.path.exists(path) and not os.path.isfile(path)) or _descriptor(path) is not None


def _descriptor(path: str | os.PathLike[str]) -> re.Match[str] | None:
    """The descriptor that a path leads to. `realpath` would go on to the file behind it."""
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if (found := _DESCRIPTOR.fullmatch(path)) or not os.path.islink(path):
            return found
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


def _open_stream(path: str | os.PathLike[str]) -> BinaryIO:
    found = _descriptor(path)
    if found and found["process"] in (None, str(os.getpid())):
        # Opened anew, it would have a position of its own, and later writers would overwrite it.
        return open(int(found["number"]), "wb", closefd=False)
    return open(path, "ab")
