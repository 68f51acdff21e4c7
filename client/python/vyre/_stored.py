"""Decides whether a stored value can be used, after failed jobs and lost connections."""

from __future__ import annotations

import contextvars
from collections.abc import Callable

from ._client import Client, Region
from ._graph import Node, clock, steps_behind


def is_usable(node: Node, client: Client) -> bool:
    """Whether the node has a region that `client` may read. Callers hold its lock.

    A node whose job has failed gets its step back, to be computed again, and one of an earlier
    connection is made again if it can be. Otherwise the failure is raised.
    """
    region = node.region
    if region is None:
        return False
    if region.client is not client:
        region = node.region = _remade(region, node.remake)
        clock.tick()
    latest, origin, redo = region.job, region.origin, node.redo
    if origin.error and latest is not origin:
        client.jobs.wait(latest)
    if latest.error and latest is not origin:
        if not latest.reported:
            raise latest.report()
        # Otherwise state stays readable, so that a training run can be saved after Ctrl-C.
        if latest.spoils_state:
            error = latest.report()
            cause = f"an array was being updated by a job that failed: {error.cause}"
            raise type(error)(error.code, cause, "Give it new values with x[...] = values.")
    if not origin.error:
        return True
    if redo is None or (redo.alone and not origin.reported and origin.error.code != "E_DEPENDENCY"):
        raise origin.report()
    node.region, node.step, node.redo = None, redo.step, None
    node.version += 1
    redo.step.ran = False
    clock.tick()
    return False


def needs_remaking(node: Node, client: Client) -> bool:
    """Whether weights must be made again for the node, which waits for all the client's jobs."""
    inputs = (x for step in steps_behind([node]) for x in step.inputs)
    return any(
        x.region and x.region.client is not client and (x.region.remake or x.remake)
        for x in (node, *inputs)
    )


def _remade(region: Region, otherwise: Callable[[], Region] | None) -> Region:
    if (remake := region.remake or otherwise) is None:
        raise region.client.why_out_of_reach()
    remade = contextvars.Context().run(remake)  # Outside any trace or gradient.
    remade.remake = remade.remake or region.remake
    return remade
