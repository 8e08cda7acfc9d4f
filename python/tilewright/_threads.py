"""How many threads a call uses, and threadpoolctl's way to see and change that."""

import functools

from tilewright import _native

# The runtime counts in 32 bits, and has a much lower limit of its own.
_MOST_THREADS = 2**31 - 1


@functools.lru_cache
def threads(count: int, are_openmp: bool = False) -> _native.Threads:
    return _native.Threads(min(count, _MOST_THREADS), are_openmp)


def register_with_threadpoolctl() -> None:
    """threadpoolctl is optional. It has taken other libraries than its own since its version 3.2."""
    try:
        from threadpoolctl import LibController, register
    except ImportError:
        return

    class Controller(LibController):  # type: ignore[misc]
        user_api = "tilewright"
        internal_api = "tilewright"
        filename_prefixes = ("libtilewright_c.so",)

        def get_num_threads(self) -> int:
            return _native.thread_limit()

        def set_num_threads(self, num_threads: int) -> None:
            _native.set_thread_limit(max(1, min(num_threads, _MOST_THREADS)))

        def get_version(self) -> str:
            return _native.version

        def set_additional_attributes(self) -> None:
            self.architecture = _native.instruction_set()

    register(Controller)
