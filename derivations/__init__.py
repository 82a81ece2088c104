"""Scripts whose `build()` returns a document, which is kept beside each as .md and .tex."""

import importlib
import pkgutil
from pathlib import Path

FOLDER = Path(__file__).parent


def scripts() -> list[str]:
    return [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]


def render(script: str) -> dict[Path, str]:
    """What each of a script's files should hold."""
    document = importlib.import_module(f"{__name__}.{script}").build()
    notice = f"Generated from {script}.py by `python -m derivations`. Edit the script."
    return {
        FOLDER / f"{script}.md": f"<!-- {notice} -->\n\n{document.to_markdown()}",
        FOLDER / f"{script}.tex": f"% {notice}\n{document.to_latex()}",
    }
