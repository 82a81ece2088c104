"""`python -m symme` runs the command."""

from symme.cli import start

raise SystemExit(start())
