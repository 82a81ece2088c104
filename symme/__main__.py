"""`python -m symme` runs the command."""

from symme.cli import main

raise SystemExit(main())
