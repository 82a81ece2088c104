"""Regenerate every document."""

from derivations import render, scripts

for script in scripts():
    for path, text in render(script).items():
        path.write_text(text, encoding="utf-8", newline="\n")
        print(path.name)
