"""The cluster that `distribute` starts when it is given none."""

import json
import os
import socket
import subprocess
import sys

import platformdirs
import psutil
import pytest

PROGRAM = """
import json, os, psutil, numpy as np
import ray
import headrace as tf

def home(_):
    return os.path.expanduser("~").encode()

homes = tf.data.Dataset.range(2).map(lambda x: tf.numpy_function(home, [x], tf.string))
iterator = homes.repeat().apply(tf.ray.distribute(workers=1)).as_numpy_iterator()
assert next(iterator) == home(0)
family = [psutil.Process(), *psutil.Process().children(recursive=True)]
pids = [process.pid for process in family]
sockets = [each for each in psutil.net_connections() if each.pid in pids]
hosts = [end.ip for each in sockets for end in (each.laddr, each.raddr) if end]
print(json.dumps({"pids": pids, "hosts": hosts}))
"""


def test_it_stays_on_loopback_looks_nothing_up_and_ends_with_the_program(tmp_path):
    # Any web request that Ray made would come to this proxy, and go no further.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        settings = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("RAY_") and not name.lower().endswith("_proxy")
        }
        settings |= {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1"}
        cache = os.environ.get("HEADRACE_CACHE_DIR") or platformdirs.user_cache_dir("headrace")
        settings |= {"RAY_worker_niceness": "0", "HOME": str(tmp_path), "HEADRACE_CACHE_DIR": cache}
        command = [sys.executable, "-c", PROGRAM]
        run = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=400)
        assert run.returncode == 0, run.stderr
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    facts = json.loads(next(line for line in run.stdout.splitlines() if line.startswith("{")))
    assert facts["hosts"]
    assert set(facts["hosts"]) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    left = [each for each in psutil.process_iter() if each.pid in facts["pids"]]
    alive = psutil.wait_procs(left, timeout=30)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
