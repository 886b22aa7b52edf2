"""Descriptions of a cluster. Nothing here asks a server."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from headrace._src.core.errors import NotFoundError
from headrace._src.core.sites import explained, public

_ADDRESS = re.compile(r"\S+:\d{1,5}")


class ClusterSpec:
    """The addresses of a cluster's processes, by job."""

    def __init__(self, cluster: ClusterSpec | Mapping[str, Sequence[str]]) -> None:
        jobs = cluster.as_dict() if isinstance(cluster, ClusterSpec) else cluster
        self._jobs = {job: list(addresses) for job, addresses in jobs.items()}

    @property
    def jobs(self) -> list[str]:
        """The names of the jobs."""
        return list(self._jobs)

    def as_dict(self) -> dict[str, list[str]]:
        """Each job's addresses."""
        return {job: list(addresses) for job, addresses in self._jobs.items()}

    def num_tasks(self, job_name: str) -> int:
        """How many processes a job has."""
        if job_name not in self._jobs:
            raise ValueError(f"No such job in cluster: {job_name!r}")
        return len(self._jobs[job_name])

    def __bool__(self) -> bool:
        return bool(self._jobs)


class ClusterResolver:
    """Says which processes a cluster has, and which of them this is."""

    task_type: str | None = None
    task_id: int | None = None

    def cluster_spec(self) -> ClusterSpec:
        """The addresses of all processes."""
        return ClusterSpec({})

    def workers(self) -> tuple[list[str], int]:
        """The addresses of the processes that train together, chief first, and this one's place."""
        jobs = self.cluster_spec().as_dict()
        addresses = [address for job in ("chief", "worker") for address in jobs.get(job, ())]
        if len(addresses) < 2 or self.task_type == "evaluator":
            return [""], 0
        own = jobs.get(self.task_type, []) if self.task_type in ("chief", "worker") else []
        if self.task_id not in range(len(own)):
            task = f"task {self.task_id} of the job {self.task_type!r}"
            raise ValueError(f"This process is {task}, which is no worker of the cluster {jobs}.")
        if len(set(addresses)) < len(addresses) or not all(map(_ADDRESS.fullmatch, addresses)):
            raise ValueError(f"Each worker needs a host:port of its own, and they are {addresses}.")
        return addresses, addresses.index(own[self.task_id or 0])

    def master(self) -> str:
        """This process's address, or "" if it is alone."""
        jobs = self.cluster_spec().as_dict()
        if sum(map(len, jobs.values())) < 2 or self.task_type not in jobs:
            return ""
        return jobs[self.task_type][self.task_id or 0]


class TFConfigClusterResolver(ClusterResolver):
    """Reads the cluster from the JSON in the environment variable `TF_CONFIG`."""

    def __init__(
        self,
        task_type: str | None = None,
        task_id: int | None = None,
        rpc_layer: str | None = None,
        environment: str | None = None,
    ) -> None:
        self._config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        self.rpc_layer = rpc_layer or self._config.get("rpc_layer")
        self.environment = environment
        task = self._config.get("task", {})
        self.task_type = task_type or task.get("type")
        index = task.get("index") if task_id is None else task_id
        self.task_id = None if index is None else int(index)

    def cluster_spec(self) -> ClusterSpec:
        """The addresses of all processes."""
        return ClusterSpec(self._config.get("cluster", {}))


class TPUClusterResolver(ClusterResolver):
    """Fails as it does in TensorFlow on a machine with no TPU, since scripts catch that."""

    @public
    def __init__(
        self,
        tpu: str | None = None,
        zone: str | None = None,
        project: str | None = None,
        job_name: str = "worker",
        coordinator_name: str | None = None,
        coordinator_address: str | None = None,
        credentials: Any = "default",
        service: Any = None,
        discovery_url: str | None = None,
    ) -> None:
        if tpu != "local":  # That one fails only when the TPU is initialised.
            raise ValueError(
                explained("Please provide a TPU Name to connect to. Headrace reaches no TPU pod.")
            )

    @classmethod
    @public
    def connect(cls, tpu: str | None = None, *where: Any, **options: Any) -> NoReturn:
        """Fails, as there is no TPU."""
        initialize_tpu_system(cls(tpu))


def no_tpu() -> NotFoundError:
    return NotFoundError(explained("TPUs not found in the cluster."))


@public
def initialize_tpu_system(cluster_resolver: ClusterResolver | None = None) -> NoReturn:
    """Fails, as there is no TPU."""
    raise no_tpu()


@public
def connect_to_cluster(
    cluster_spec_or_resolver: Any,
    job_name: str = "localhost",
    task_index: int = 0,
    protocol: str | None = None,
    make_master_device_default: bool = True,
    cluster_device_filters: Any = None,
) -> None:
    """Accepts a cluster with no other process in it."""
    given = cluster_spec_or_resolver
    if given.cluster_spec() if isinstance(given, ClusterResolver) else ClusterSpec(given):
        raise NotImplementedError(
            explained(
                "Headrace does not send ops to other processes.",
                "Run the program in each, with `tf.distribute.MultiWorkerMirroredStrategy`.",
            )
        )
