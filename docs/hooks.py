"""MkDocs hooks that make a site of pages written to be read in the repository.

They bring in the pages outside docs/, and turn GitHub's notation for mathematics into MathML, which
browsers render without a script.
"""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
DISPLAYED = re.compile(r"^```math\n(.*?)^```", re.DOTALL | re.MULTILINE)
INLINE = re.compile(r"\$<code>(.*?)</code>\$", re.DOTALL)


def on_files(files, config):
    outside = [ROOT / "CHANGELOG.md", *(ROOT / "derivations").glob("*.md")]
    sources = {path.relative_to(ROOT).as_posix(): path for path in outside}
    for name, path in {"index.md": ROOT / "README.md", **sources}.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **_):
    if "/" not in page.file.src_uri:  # the site's root holds both docs/ and the repository's root
        markdown = re.sub(r"\]\((\.\./|docs/)", "](", markdown)
    return DISPLAYED.sub(_displayed, markdown)


def on_page_content(content, **_):
    return INLINE.sub(lambda found: convert(html.unescape(found[1])), content)


def _displayed(found):
    return f'<div style="overflow-x: auto">{convert(found[1], display="block")}</div>'
