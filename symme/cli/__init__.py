"""The `symme` command.

Each command is a module with `SUMMARY`, `USAGE`, `EXAMPLES`, `add_arguments(parser)` and
`run(options)`, which returns an `Output`. They import numerical libraries only inside `run`, so
help is instant.
"""

import argparse
import gc
import os
from collections.abc import Sequence

from symme.cli import cluster, derive, fit, reweight, solve, verify
from symme.cli.arguments import Parser
from symme.cli.notices import say, with_flags
from symme.cli.output import check_targets, deliver
from symme.errors import InputError, SymmeError

COMMANDS = {
    "solve": solve,
    "fit": fit,
    "derive": derive,
    "verify": verify,
    "cluster": cluster,
    "reweight": reweight,
}
BAD_INPUT, NO_SOLUTION, SOME_FAILED = 2, 3, 4
# What a shell reports for SIGINT and SIGPIPE.
INTERRUPTED, PIPE_CLOSED = 130, 141

_OBJECTS_PER_COLLECTION = 200_000
"""Imports make many objects and little garbage, so frequent collections would be wasted."""


def start() -> int:
    """The console entry point: `main`, with the process set up to start and stop quickly."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # OpenBLAS's idle threads would otherwise spin.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    code = main()
    # Spare the interpreter its last collection.
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    options = argparse.Namespace()
    try:
        options = _parser().parse_args(arguments)
        check_targets(options)
        output = COMMANDS[options.command].run(options)
        deliver(output, options)
    except SymmeError as error:
        say(with_flags(error, options))
        return BAD_INPUT if isinstance(error, InputError | ImportError) else NO_SOLUTION
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    return SOME_FAILED if output.failures else 0


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="symme",
        description="Maximum-entropy densities from moments, constraints or samples.",
        epilog="example:\n  symme fit --example\n\n"
        f"The exit code is {BAD_INPUT} for bad input, {NO_SOLUTION} if there is no solution,"
        f" and {SOME_FAILED} if only some\ngroups have one.",
    )
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, command in COMMANDS.items():
        own = commands.add_parser(
            name,
            help=command.SUMMARY,
            description=command.__doc__,
            usage=f"symme {name} {command.USAGE} [options]",
            prog=f"symme {name}",
            epilog="\n  ".join(["examples:", *command.EXAMPLES]),
        )
        command.add_arguments(own)
        own.add_argument("--json", action="store_true", help="print one JSON object")
        written = getattr(command, "OUTPUT_HELP", "write here what would be printed")
        own.add_argument("--output", metavar="FILE", help=written)
    return parser
