"""The `headrace` command."""

from __future__ import annotations

import argparse
import contextlib
import os
import runpy
import sys
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import Any

import headrace
from headrace import compat
from headrace._src.core.sites import is_internal
from headrace._src.core.version import VERSION

_OUTPUT = ("-o", "--output")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="headrace", description=headrace.__doc__)
    parser.add_argument("--version", action="version", version=f"headrace {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)
    run = _command(commands, "run", "run a script, in which `import tensorflow` gives Headrace")
    run.add_argument(
        "--compare", action="store_true", help="run each tf.function eagerly too, and compare"
    )
    profile = _command(commands, "profile", "run a script likewise, and show where its time goes")
    profile.add_argument(
        *_OUTPUT, action="append", default=[], type=_profile_path, metavar="FILE",
        help="also write a picture (.html), a Chrome trace (.json) or the tables (.txt)",
    )  # fmt: skip
    for command in (run, profile):
        command.add_argument("-m", dest="is_module", action="store_true", help="run a module")
        command.add_argument("script", help="the file to run, as `python` would")
        command.add_argument("args", nargs="*", help="the script's own arguments")
    check = _command(commands, "check", "list the TensorFlow names that Headrace lacks")
    check.add_argument("paths", nargs="+", metavar="PATH", help="scripts, notebooks or folders")
    check.epilog = "Exits with 0 if none is missing, 1 if some are, and 2 if a file is unreadable."
    show = _command(commands, "show", "list a SavedModel's signatures, and say if it can be run")
    show.add_argument("folder", metavar="DIR", help="the folder that holds saved_model.pb")
    show.epilog = "Exits with 0 if Headrace can run it, 1 if not, and 2 if it is unreadable."
    return parser


def _command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    return commands.add_parser(name, help=summary, description=summary)


def _profile_path(name: str) -> str:
    """Checked before the script runs, and made absolute, as it may change the folder."""
    from headrace._src.tools.profiling.profile import SUFFIXES

    path = os.path.abspath(name)
    if os.path.splitext(path)[1] not in SUFFIXES or not os.path.isdir(os.path.dirname(path)):
        raise argparse.ArgumentTypeError(f"needs an existing folder, and one of {SUFFIXES}")
    return path


@contextlib.contextmanager
def _profiled(outputs: Sequence[str]) -> Iterator[None]:
    """It reports even if the script exits, fails or is interrupted."""
    profile = headrace.profile()
    profile.__enter__()
    try:
        yield
    finally:
        profile.__exit__()
        print(profile, file=sys.stderr)
        for path in outputs:
            profile.save(path)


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


def _own_count(words: list[str]) -> int:
    """All that follows the script's name is the script's, even `--help` and `--`."""
    pairs = enumerate(zip(["", *words], words, strict=False))
    names = [place for place, (last, word) in pairs if word[:1] != "-" and last not in _OUTPUT]
    return (
        names[1] + 1 if len(names) > 1 and words[names[0]] not in ("check", "show") else len(words)
    )


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line, and gives its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    own = _own_count(words)
    parser = _parser()
    options = parser.parse_args(words[:own])
    if options.command == "check":
        from headrace._src.tools.checking.report import check

        return check(options.paths)
    if options.command == "show":
        from headrace._src.saved_model.showing import show

        return show(options.folder)
    if not options.is_module and not os.path.exists(options.script):
        parser.exit(2, f"headrace: cannot open {options.script!r}: no such file\n")
    try:
        if options.command == "run" and options.compare:
            headrace.debugging.enable_eager_comparison()
        is_profiled = options.command == "profile"
        with _profiled(options.output) if is_profiled else contextlib.nullcontext():
            _run(options.script, words[own:], options.is_module)
    except Exception as error:
        entry = _from_the_script(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(entry), entry)
        return 1
    return 0
