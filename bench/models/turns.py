"""Times contenders in turns, so that a change in the machine's speed falls on all of them."""

import statistics
import time
from collections.abc import Callable, Sequence

# Makes one call, and returns the seconds that it took.
Call = Callable[[], float]


def timed(work: Callable[[], object]) -> Call:
    def call() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return call


def take_turns(
    calls: Sequence[Call], turns: int, idle_seconds: float = 0.1, turn_seconds: float = 0.05
) -> list[float]:
    """The median of each one's turns. A turn lets all threads go idle, warms up, and then repeats the call.

    The default wait suits ONNX Runtime, whose threads spin for tens of milliseconds after a call.
    """
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(turns):
        for call, own in zip(calls, times, strict=True):
            time.sleep(idle_seconds)
            call()
            turn = [call()]
            while sum(turn) < turn_seconds:
                turn.append(call())
            own.append(statistics.median(turn))
    return [statistics.median(own) for own in times]
