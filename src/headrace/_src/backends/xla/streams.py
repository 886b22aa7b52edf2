"""The launches that a thread has started, and that may yet turn out to have failed.

Each launch takes the flag of the one before it, and changes no Variable unless that flag and its
own checks hold. So the device stops where the first failure found it, however far ahead the host
is. At the next wait, the host runs the failed launch again, and so meets the error itself.
"""

from __future__ import annotations

import atexit
import collections
import threading
from collections.abc import Callable
from typing import Any

from headrace._src.backends.xla import notices
from headrace._src.backends.xla.backend import Device, download
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import Site, add_site

# A launch's arguments are kept until its verdict is in. Beyond either limit, the host asks for
# that of an older launch, which leaves the device the newer ones to work on.
_MOST_LAUNCHES, _MOST_BYTES = 32, 512 << 20


class Verdict:
    """Whether a launch, and all before it in its stream, went well."""

    __slots__ = ("device", "failure", "flag", "repeat", "site", "size", "stream")

    def __init__(
        self, stream: Stream, device: Device, flag: Any, repeat: Any, size: int, site: Site
    ) -> None:
        self.stream, self.device, self.flag, self.size, self.site = stream, device, flag, size, site
        self.repeat: Callable[[], Any] | None = repeat  # None once the verdict is in.
        self.failure: BaseException | None = None

    @property
    def is_pending(self) -> bool:
        return self.repeat is not None

    def require(self) -> None:
        """Waits for it. What a failed launch, or a later one, computed is never shown."""
        with self.stream.lock:
            if self.is_pending:
                self.stream.settle(self)
            if self.failure is not None:
                if self.stream is current.stream:
                    self.stream.raise_unseen()
                raise self.failure


class Stream:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._pending: collections.deque[Verdict] = collections.deque()
        self._unseen: BaseException | None = None  # Another thread's wait has found it.

    @property
    def latest(self) -> Verdict | None:
        return self._pending[-1] if self._pending else None

    def flag_on(self, device: Device) -> Any:
        latest = self.latest
        if latest is None:
            return device.true
        if latest.device is device:
            return latest.flag
        return device.upload(latest.flag.addressable_data(0))

    def add(self, device: Device, flag: Any, repeat: Any, size: int, site: Site) -> None:
        self._pending.append(Verdict(self, device, flag, repeat, size, site))

    def make_room(self) -> None:
        with self.lock:
            count = len(self._pending)
            is_large = count > 1 and sum([each.size for each in self._pending]) > _MOST_BYTES
            if count >= _MOST_LAUNCHES or is_large:
                self.settle(self._pending[count // 2 - 1])

    def raise_unseen(self) -> None:
        failure, self._unseen = self._unseen, None
        if failure is not None:
            raise failure

    def settle(self, last: Verdict | None = None) -> None:
        """Waits for the verdicts up to `last`, or for all, and raises the first failure."""
        with self.lock:
            is_own, last = self is current.stream, last or self.latest
            if is_own:
                self.raise_unseen()
            if last is None:
                return
            if download(last.flag):
                while last.is_pending:
                    self._pending.popleft().repeat = None
                return
            while download(self._pending[0].flag):
                self._pending.popleft().repeat = None
            failure = self._fail()
            self._unseen = None if is_own else failure
            raise failure

    def _fail(self) -> BaseException:
        lost, first = list(self._pending), self._pending[0]
        repeat: Any = first.repeat
        text = f"A check failed on {first.device.name}, though it holds with the CPU's rounding."
        failure = add_site(InvalidArgumentError(text), first.site)
        self._pending.clear()
        for verdict in lost:
            verdict.repeat, verdict.failure = None, failure
        try:
            repeat()
        except Exception as error:
            failure = error
        failure.add_note(
            f"{first.device.name} runs ahead of Python, so this error of an earlier call is raised "
            "only now. What was launched after that call has changed no Variable."
        )
        for verdict in lost:
            verdict.failure = failure
        return failure


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.stream = Stream()


current = _ThisThread()


@atexit.register
def settle() -> None:
    """Raises the error of any launch of this thread that has failed, after their warnings."""
    notices.tell(waits=True)
    current.stream.settle()
