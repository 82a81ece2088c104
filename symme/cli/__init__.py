"""The `symme` command.

Each command is a module with `SUMMARY`, `EXAMPLES`, `add_arguments(parser)` and `run(options)`,
which returns an `Output`. They import numerical libraries only inside `run`, so help is instant.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from symme.cli import cluster, derive, fit, solve, verify
from symme.cli.arguments import Parser
from symme.cli.notices import announcing_compilation
from symme.errors import InputError, SymmeError

COMMANDS = {"solve": solve, "fit": fit, "derive": derive, "verify": verify, "cluster": cluster}
BAD_INPUT, NO_SOLUTION = 2, 3
# What a shell reports for SIGINT and SIGPIPE.
INTERRUPTED, PIPE_CLOSED = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    try:
        options = _parser().parse_args(arguments)
        with announcing_compilation():
            output = COMMANDS[options.command].run(options)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        print(output.json() if options.json else output.text, flush=True)
    except SymmeError as error:
        print(f"symme: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else NO_SOLUTION
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="symme",
        description="Maximum-entropy densities from moments, constraints or samples.",
        epilog="example:\n  symme fit --example\n\n"
        f"The exit code is {BAD_INPUT} for bad input, and {NO_SOLUTION} if there is no solution.",
    )
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, command in COMMANDS.items():
        own = commands.add_parser(
            name,
            help=command.SUMMARY,
            description=command.__doc__,
            epilog="\n  ".join(["examples:", *command.EXAMPLES]),
        )
        command.add_arguments(own)
        own.add_argument("--json", action="store_true", help="print one JSON object")
    return parser
