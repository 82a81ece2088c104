"""One JSON file: its version, its checksum and its content. docs/format.md defines the format."""

import hashlib
import json
import os
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from symme.errors import InputError
from symme.storage.atomic import writing
from symme.storage.fields import Field, FlawError
from symme.storage.migrations import with_sorted_points

FORMAT, VERSION = "symme", 2
_MAX_DEPTH = 200
"""Deeper than any result, and within Python's recursion limit."""


def write_document(field: Field, result: object, path: str | os.PathLike[str]) -> None:
    """Write the result as this field. On any error, an existing file is left as it was."""
    _require_path(path)
    try:
        content = field.write(result)
        digest = checksum(content)
        # Read it back, so that a file that would not open is never written.
        field.read(content)
    except FlawError as flaw:
        raise InputError(f"Cannot save {path}: {_describe(flaw)}.") from None
    document = {"format": FORMAT, "version": VERSION, "checksum": digest, "result": content}
    with writing(path) as file:
        for piece in _pieces(document, "\n"):
            file.write(piece.encode("ascii"))
        file.write(b"\n")


def read_document(read: Callable[[Any], Any], path: str | os.PathLike[str]) -> Any:
    """Check the file's version and checksum, and return `read` of its content."""
    document = _parse(path)
    if type(document) is not dict or document.get("format") != FORMAT:
        raise InputError(
            f"{path} is JSON, but not a saved result. Such a file comes from result.save(path), or"
            " from --save on the command line."
        )
    version = document.get("version")
    if type(version) is float and version > VERSION:
        raise InputError(
            f"{path} is in format version {version:g}, and this release of symme reads up to"
            f" version {VERSION}. Upgrade symme to open it."
        )
    try:
        if type(version) is not float or version not in range(1, VERSION + 1):
            raise FlawError("it has no valid version")
        if document.keys() != {"format", "version", "checksum", "result"}:
            raise FlawError("its fields are not format, version, checksum and result")
        if document["checksum"] != checksum(document["result"]):
            raise FlawError("its content does not match its checksum")
        content = document["result"]
        return read(with_sorted_points(content) if version == 1 else content)
    except FlawError as flaw:
        raise InputError(
            f"{path} was damaged or edited after it was saved: {_describe(flaw)}. Restore it from a"
            " copy, or save the result again."
        ) from None


def checksum(content: Any) -> str:
    """SHA-256 of the values, whatever their layout, spelling or order within an object."""
    digest = hashlib.sha256()

    def add(value: Any, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise FlawError("it is nested too deeply")
        if type(value) is dict:
            digest.update(b"{%d:" % len(value))
            for key in sorted(value):
                add(key, depth + 1)
                add(value[key], depth + 1)
        elif type(value) is list:
            digest.update(b"[%d:" % len(value))
            for entry in value:
                add(entry, depth + 1)
        elif type(value) is str:
            encoded = value.encode("utf-8", "surrogatepass")
            digest.update(b'"%d:' % len(encoded))
            digest.update(encoded)
        elif value is None or type(value) is bool:
            digest.update(json.dumps(value).encode("ascii"))
        else:
            digest.update(b"#" + struct.pack("<d", value))

    add(content, 0)
    return digest.hexdigest()


def _parse(path: str | os.PathLike[str]) -> Any:
    _require_path(path)
    try:
        if Path(path).is_char_device():
            raise OSError("it is a device, not a file")
        return json.loads(Path(path).read_bytes(), parse_int=float)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            f"{path} is not a saved result, or is damaged or cut short: it stops being JSON{where}."
            " Check the path, or restore the file from a copy."
        ) from None


def _require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"Give the path of a file, such as 'density.json', not {path!r:.60}.")


def _describe(flaw: FlawError) -> str:
    return f"in {'.'.join(flaw.place)}, {flaw}" if flaw.place else str(flaw)


def _pieces(value: Any, margin: str) -> Iterator[str]:
    """JSON text with a line for each field of an object, and each list on one line."""
    if type(value) is not dict or not value:
        yield json.dumps(value, allow_nan=False)
        return
    separator = "{"
    for key, entry in value.items():
        yield f'{separator}{margin}  "{key}": '
        separator = ","
        yield from _pieces(entry, margin + "  ")
    yield margin + "}"
