"""Checks programs in a child process, so that a crash or a hang is one more verdict."""

import faulthandler
import gc
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from random_programs.verdicts import Verdict

_PATIENCE = 120  # Seconds.
_PROGRAMS_PER_CHILD = 5000


class Worker:
    def __init__(self, checks_memory=True, kernels=False):
        path = [str(Path(__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(path),
            "HEADRACE_CHECK_MEMORY": str(int(checks_memory)),
            "HEADRACE_VERIFY": "1",
            "RANDOM_PROGRAMS_KERNELS": "1" if kernels else "",
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._child = None

    def _start(self):
        self._errors, self._checked = tempfile.TemporaryFile("w+", errors="replace"), 0
        self._child = subprocess.Popen(
            [sys.executable, "-m", "random_programs.worker"], env=self._environment, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors,
        )  # fmt: skip

    def check(self, source):
        if self._child is None:
            self._start()
        print(json.dumps(source), file=self._child.stdin, flush=True)
        reply = self._child.stdout.readline()
        self._checked += 1
        if not reply:
            status = self._child.wait()
            self._errors.seek(0)
            said = self._errors.read()
            self.close()
            return Verdict("hung" if "Timeout (" in said else "crashed", f"{status=} {said[:1500]}")
        verdict = Verdict(*json.loads(reply))
        if verdict.kind == "memory misused" or self._checked == _PROGRAMS_PER_CHILD:
            self.close()
        return verdict

    def close(self):
        if self._child is not None:
            self._child.communicate()
            self._errors.close()
            self._child = None


def _serve():
    from random_programs.comparison import check

    faulthandler.enable()
    gc.set_threshold(50_000)
    replies, sys.stdout = sys.stdout, sys.stderr
    for number, line in enumerate(sys.stdin):
        faulthandler.dump_traceback_later(_PATIENCE, exit=True)
        verdict = check(json.loads(line))
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(verdict), file=replies, flush=True)
        if number in (0, 10, 100):  # What has been imported by now need not be collected again.
            gc.collect()
            gc.freeze()


if __name__ == "__main__":
    _serve()
