"""Bringing the content of an earlier file up to the present version of the format."""

from typing import Any


def with_sorted_points(content: Any) -> Any:
    """Version 1 kept points as the user listed them, but showed them sorted.

    Anything that is not as version 1 wrote it is left for the reader to refuse.
    """
    if type(content) is not dict:
        return content
    content = {key: with_sorted_points(value) for key, value in content.items()}
    match content.get("support"):
        case {"kind": "points", "points": list(points)} if all(type(x) is float for x in points):
            content["support"]["points"] = sorted(points)
    return content
