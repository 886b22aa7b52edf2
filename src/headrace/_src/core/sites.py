"""Where in the user's program something happened, and tracebacks that show only that."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import time
import warnings
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any, NamedTuple, TypeVar, overload

from headrace._src.core import services
from headrace._src.core.errors import NotDenseError, UnknownRankError

IMPORTED_AT = time.time()  # A file that is newer may differ from the code that came from it.
_F = TypeVar("_F", bound=Callable[..., Any])
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_WRAPPERS = os.sep + "contextlib.py", os.sep + "functools.py"  # They stand between our own frames.
_STANDARD = os.path.dirname(os.__file__) + os.sep
# Packages that never branch on a tensor of ours, so converting them would only cost time.
_PLAIN_PACKAGES = frozenset(
    "_pytest absl attr google h5py hypothesis IPython jax llvmlite matplotlib ml_dtypes numpy "
    "optree pandas PIL pyarrow pytest ray rich scipy sklearn torch tqdm".split()
)
_hidden: tuple[str, ...] = (_PACKAGE,)


class Site(NamedTuple):
    """A line of the user's, the public op that it called, and the `tf.device` around it."""

    file: str
    line: int
    op: str = ""
    device: str = ""

    def quote(self) -> str:
        """The line as errors show it."""
        text = linecache.getline(self.file, self.line).strip()
        where = f"  {os.path.basename(self.file)}, line {self.line}"
        return f"{where}:  {text}" if text else where


NOWHERE = Site("<headrace>", 0)


def is_internal(filename: str) -> bool:
    """Whether a source file is Headrace's own."""
    return filename.startswith(_PACKAGE)


def hide_package(folder: str) -> None:
    """Treats a library that works on the user's behalf, as Keras does, like Headrace itself."""
    global _hidden
    _hidden += (folder + os.sep,)
    is_library_file.cache_clear()


def is_hidden(filename: str) -> bool:
    """Whether errors pass over a source file, to quote the line that called into it."""
    return filename.startswith(_hidden)


@functools.cache
def is_library_file(filename: str) -> bool:
    if is_hidden(filename):  # Keras is written to be traced as it stands.
        return True
    _, found, rest = filename.rpartition(f"-packages{os.sep}")
    if found:
        return rest.partition(os.sep)[0] in _PLAIN_PACKAGES
    return filename.startswith((_STANDARD, "<frozen"))


def user_site() -> Site:
    """The innermost line on the stack that is not Headrace's, or a library's."""
    frame: FrameType | None = sys._getframe(1)
    op = inner = ""
    while frame is not None:
        code = frame.f_code
        if not is_library_file(code.co_filename):
            # A dataclass's generated methods have no file.
            if code.co_filename != "<string>" or not code.co_name.startswith("__"):
                return Site(code.co_filename, frame.f_lineno, op)
        if code.co_name == "public_call":
            op = inner
        inner = code.co_name
        frame = frame.f_back
    return NOWHERE


def users_call() -> tuple[str, tuple[str, int]]:
    """The public function, method or class that the user has called, and what tells that call
    from the others on its line."""
    frame, name = sys._getframe(1), ""
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        if frame.f_code.co_name == "public_call":
            name = frame.f_locals["function"].__qualname__
        frame = frame.f_back
    name = name.removesuffix(".__init__").rpartition(".")[2]
    return name, (frame.f_code.co_name, frame.f_lasti)


def explained(what: str, *advice: str, site: Site | None = None) -> str:
    """An error's text: what happened, the user's line, then why and the fix."""
    site = site or user_site()
    return "\n".join([what, *([site.quote()] if site.line else []), *advice])


def warn(
    what: str, *advice: str, site: Site | None = None, kind: type[Warning] = UserWarning
) -> None:
    """Warns at the user's line, in the words of `explained`."""
    site = site or user_site()
    warnings.warn_explicit(explained(what, *advice, site=site), kind, site.file, site.line)


def add_site(error: BaseException, site: Site) -> BaseException:
    """Quotes `site` in an error that compiled code raised, as its traceback cannot show it."""
    if site.line and not getattr(error, "_has_site", False):
        error._has_site = True  # type: ignore[attr-defined]
        is_ours = type(error).__module__.startswith("headrace")
        if site.quote() in str(error):
            return error
        if is_ours and len(error.args) == 1:
            error.args = (f"{error.args[0]}\n{site.quote()}",)
        else:
            error.add_note(site.quote())
    return error


def importer(frame: FrameType | None) -> FrameType | None:
    """The code that asked for a module, given the frame that calls a finder."""
    while frame is not None and frame.f_globals.get("__name__", "").startswith("importlib"):
        frame = frame.f_back
    return frame


def hide_internal_frames(error: BaseException, hides: Callable[[str], bool] = is_internal) -> None:
    """Drops Headrace's frames from a traceback, unless HEADRACE_FULL_TRACEBACK is set."""
    if os.environ.get("HEADRACE_FULL_TRACEBACK", "0") != "0":
        return
    kept, is_ours = [], False
    entry = error.__traceback__
    while entry is not None:
        file = entry.tb_frame.f_code.co_filename
        is_ours = hides(file) or (is_ours and file.endswith(_WRAPPERS))
        if not is_ours:
            kept.append(entry)
        entry = entry.tb_next
    for step in reversed(kept):
        entry = TracebackType(entry, step.tb_frame, step.tb_lasti, step.tb_lineno)
    error.__traceback__ = entry


# Takes the dense op, and then the arguments of a call in which some tensor is not dense.
Version = Callable[..., Any]


# Debugging modes. Each is given the name and the result of every op that a program calls.
Watcher = Callable[[str, Any], None]
watchers: list[Watcher] = []
_RELAYS = os.path.join(_PACKAGE, "_src", "pylang", "")  # Converted code makes its calls through it.


def show_to_watchers(op: str, result: Any) -> Any:
    """For an entry point to call. The ops that Headrace's own code calls are passed over."""
    caller = sys._getframe(2)
    while caller.f_back and caller.f_code.co_filename.startswith(_RELAYS):
        caller = caller.f_back
    if not caller.f_code.co_filename.startswith(_PACKAGE):
        for watcher in watchers:
            watcher(op, result)
    return result


@overload
def public(function: _F) -> _F: ...
@overload
def public(
    *, ragged: Version | None = None, sparse: Version | None = None
) -> Callable[[_F], _F]: ...
def public(function: Any = None, *, ragged: Any = None, sparse: Any = None) -> Any:
    """Marks an entry point: its errors show the user's frames, and its ops carry its name.

    `ragged` and `sparse` are its versions for such tensors. One is called when the op fails to
    convert such an argument, so that dense calls pay nothing for a test.
    """
    if function is None:
        return functools.partial(public, ragged=ragged, sparse=sparse)
    versions = {"RaggedTensor": ragged, "SparseTensor": sparse}
    versions["ExtensionType"] = getattr(ragged, "for_extension_types", None)

    @functools.wraps(function)
    def public_call(*args: Any, **kwargs: Any) -> Any:
        try:
            try:
                if watchers:
                    return show_to_watchers(function.__name__, function(*args, **kwargs))
                return function(*args, **kwargs)
            except NotDenseError as error:
                version = versions[error.kind]
                if version is None or not error.is_among((args, kwargs)):
                    raise
            except UnknownRankError as error:
                return services.without_ranks()(function, args, kwargs, error)
            return version(function, *args, **kwargs)
        except Exception as error:
            hide_internal_frames(error)
            raise

    public_call.versions = versions  # type: ignore[attr-defined]
    return public_call
