"""Intervals from tools that log each start and each stop."""

import math
from collections.abc import Iterable

from jaxau.io.intervals import Interval
from jaxau.io.layout import key


def paired(edges: Iterable[tuple[Interval, str]]) -> list[Interval]:
    """Join each start to its stop. An edge is "start", "stop", "point", or "state" if they alternate.

    One with no partner gets NaN for its other time, so that it stops only the recording that it belongs to.
    """
    intervals, begun = [], dict[tuple[str, str, str, str], Interval]()
    # Where one event follows another at once, the first stops before the second starts.
    for edge, status in sorted(edges, key=lambda entry: (entry[0].start, entry[1] != "stop")):
        which = (edge.clip, edge.subject, key(edge.tier), key(edge.value))
        if status == "stop" and which not in begun:  # a stop may leave out the modifiers
            which = next((other for other in begun if other[:3] == which[:3] and not edge.value), which)
        if status not in ("start", "stop", "state"):
            intervals.append(edge)
        elif which in begun and status != "start":
            intervals.append(begun.pop(which)._replace(end=edge.end))
        elif which in begun or status == "stop":
            intervals.append(edge._replace(end=math.nan))
        else:
            begun[which] = edge
    return intervals + [edge._replace(end=math.nan) for edge in begun.values()]
