"""Downloads and uploads that log their progress, enforce a minimum rate, and can be cancelled."""

import time
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from provisioning.errors import Transient
from provisioning.remote import waiting

MINIMUM_RATE = 8 * 1024  # bytes per second
RATE_WINDOW_SECONDS = 30.0
FIRST_REPORT_SECONDS = 2.0
REPORT_SECONDS = 10.0
PIECE = 16 * 1024  # bytes per read or write; small, so that slow progress is still noticed
BLOCK = 1024 * 1024
GZIP_LEVEL = 4  # for a kubelet, twice as fast as the default level, and 4% larger

T = TypeVar("T")


class TooSlow(Transient):
    pass


class _Abandoned(Exception):
    """Stops the thread of a transfer whose caller has stopped waiting for it."""


class Transfer:
    """A download or an upload.

    `title` follows "The" in messages, as in "download of kubeadm". `remedy` is shown if the rate is too low.
    """

    def __init__(self, title: str, remedy: str, *, size: int | None = None, done: int = 0) -> None:
        self.title, self.remedy, self.size, self.done = title, remedy, size, done
        self._began = self._polled_at = time.monotonic()
        self._done_at_start = self._done_before_window = done
        self._report_at = self._began + FIRST_REPORT_SECONDS
        self._expansion = 1.0  # how many of the content's bytes each transferred byte stands for
        self._has_reported = self._is_abandoned = False
        # Only time spent in `wait` counts, so a slow destination is not blamed on the source.
        self._window_seconds = 0.0

    def advance(self, count: int) -> None:
        """Count transferred bytes. Call this from the function that is passed to `wait`."""
        if self._is_abandoned:
            raise _Abandoned
        self.done += round(count * self._expansion)

    def wait(self, call: Callable[[], T]) -> T:
        """Make a blocking call that transfers some of the bytes, and monitor its rate."""
        self._polled_at = time.monotonic()
        try:
            result = waiting.interruptible(call, self._poll)
        except BaseException:
            self._is_abandoned = True
            raise
        self._poll()
        return result

    def read(self, pieces: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
        """Yield the bytes of `pieces` in larger blocks. `pieces` is iterated in another thread."""

        def next_block() -> bytes:
            block = bytearray()
            try:
                while len(block) < BLOCK and (piece := next(pieces, None)) is not None:
                    self.advance(len(piece))
                    block += piece
            except _Abandoned:
                pieces.close()
            return bytes(block)

        try:
            while block := self.wait(next_block):
                waiting.supervisor().raise_if_interrupted()
                yield block
        finally:
            with suppress(ValueError):  # still running in its thread, which will close it
                pieces.close()
        self.finish()

    def gzipped(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Compress an upload. Its progress still counts the bytes of `blocks`."""
        compressor = zlib.compressobj(GZIP_LEVEL, wbits=zlib.MAX_WBITS | 16)
        for block in filter(None, blocks):
            packed = compressor.compress(block) + compressor.flush(zlib.Z_SYNC_FLUSH)
            self._expansion = len(block) / len(packed)
            yield packed
        self._expansion = 0
        yield compressor.flush()

    def finish(self) -> None:
        if self._has_reported:
            seconds = time.monotonic() - self._began
            waiting.supervisor().log(f"Finished the {self.title}: {amount(self.done)} in {seconds:.0f} s.")

    def _poll(self) -> None:
        now = time.monotonic()
        self._window_seconds += now - self._polled_at
        if self._window_seconds >= RATE_WINDOW_SECONDS:
            if self.done - self._done_before_window < MINIMUM_RATE * self._window_seconds:
                raise TooSlow(
                    f"The {self.title} was slower than {amount(MINIMUM_RATE)}/s for "
                    f"{RATE_WINDOW_SECONDS:.0f} s, and was stopped at {self._progress}.",
                    self.remedy,
                )
            self._window_seconds, self._done_before_window = 0.0, self.done
        if now >= self._report_at:
            rate = (self.done - self._done_at_start) / (now - self._began)
            waiting.supervisor().log(f"The {self.title} is at {self._progress} ({amount(rate)}/s).")
            self._has_reported, self._report_at = True, now + REPORT_SECONDS
        self._polled_at = time.monotonic()

    @property
    def _progress(self) -> str:
        return f"{amount(self.done)} of {amount(self.size)}" if self.size else amount(self.done)


def amount(count: float) -> str:
    return f"{count / 1024**2:.1f} MiB" if count >= 1024**2 else f"{count / 1024:.0f} KiB"
