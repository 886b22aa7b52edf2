"""The `headrace` command."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from collections.abc import Sequence
from types import TracebackType

import headrace
from headrace import compat
from headrace.core.sites import is_internal


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="headrace", description=headrace.__doc__)
    parser.add_argument("--version", action="version", version=f"headrace {headrace.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "run a script, in which `import tensorflow` gives Headrace"
    run = commands.add_parser("run", help=summary, description=summary)
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module by its name")
    run.add_argument("script", help="the file to run, as `python` would")
    run.add_argument("args", nargs="*", help="the script's own arguments")
    return parser


def _run(script: str, args: Sequence[str], is_module: bool) -> None:
    compat.install()
    sys.argv = [script, *args]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(script))
    if is_module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(script, run_name="__main__")


def _from_the_script(entry: TracebackType | None) -> TracebackType | None:
    while entry is not None:
        frame = entry.tb_frame
        if not is_internal(frame.f_code.co_filename) and frame.f_globals is not vars(runpy):
            break
        entry = entry.tb_next
    return entry


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line, and gives its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    # All that follows the script's name is the script's, even `--help` and `--`.
    names = [place for place, word in enumerate(words) if not word.startswith("-")]
    own = names[1] + 1 if len(names) > 1 else len(words)
    parser = _parser()
    options = parser.parse_args(words[:own])
    if not options.is_module and not os.path.exists(options.script):
        parser.exit(2, f"headrace: cannot open {options.script!r}: no such file\n")
    try:
        _run(options.script, words[own:], options.is_module)
    except Exception as error:
        entry = _from_the_script(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(entry), entry)
        return 1
    return 0
