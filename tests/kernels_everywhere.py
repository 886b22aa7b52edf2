"""Sends programs of any size through the path of large ones."""

import contextlib
from unittest import mock

from headrace._src.backends.cpu import kernel_code
from headrace._src.passes import kernels, outlining, siblings


@contextlib.contextmanager
def kernels_everywhere(joins=True):
    """Every run of ops becomes a schedule, whose kernels stay on quick code until `optimise_some`.

    Unless it `joins`, each fusion group is a kernel by itself.
    """
    with (
        mock.patch.multiple(outlining, LEAST_FUNCTION_WEIGHT=0, LEAST_RUN_WEIGHT=0),
        mock.patch.object(siblings, "SMALLEST", 2),
        mock.patch.object(kernels, "FEWEST_USES", kernels.FEWEST_USES if joins else 0),
        mock.patch.multiple(kernel_code, MOST_OPTIMISED_AT_ONCE=0, SECONDS_BEFORE_OPTIMISING=1e6),
    ):
        yield


def optimise_some(count=10**9):
    """Swaps better code in for some of the kernels that wait for it, and gives how many."""
    done = 0
    while done < count and kernel_code.optimiser.optimise_one():
        done += 1
    return done
