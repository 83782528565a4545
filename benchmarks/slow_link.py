"""A TCP proxy on loopback that holds everything back for a while. The lab's kernel has no netem."""

import math
import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass


@dataclass
class Link:
    port: int
    bytes_carried: int = 0
    crossings: int = 0  # in the longest chain of messages of which each was sent after the last had arrived


@contextmanager
def slow_link(
    target: tuple[str, int], round_trip: float, bits_per_second: float = math.inf
) -> Iterator[Link]:
    def accept() -> None:
        with suppress(OSError):
            while True:
                near = listener.accept()[0]
                time.sleep(round_trip)  # TCP's own handshake
                far = socket.create_connection(target)
                crossed = {near: link.crossings + 2, far: link.crossings + 1}
                for source, sink in ((near, far), (far, near)):
                    carry(source, sink, crossed)

    def carry(source: socket.socket, sink: socket.socket, crossed: dict[socket.socket, int]) -> None:
        under_way: queue.SimpleQueue[tuple[float, bytes, int] | None] = queue.SimpleQueue()
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def take() -> None:
            free_at = 0.0
            with suppress(OSError):
                while data := source.recv(65536):
                    link.bytes_carried += len(data)
                    free_at = max(free_at, time.monotonic()) + 8 * len(data) / bits_per_second
                    under_way.put((free_at + round_trip / 2, data, crossed[source] + 1))
            under_way.put(None)

        def deliver() -> None:
            with suppress(OSError):
                for due, data, crossings in iter(under_way.get, None):
                    time.sleep(max(due - time.monotonic(), 0))
                    crossed[sink] = max(crossed[sink], crossings)
                    link.crossings = max(link.crossings, crossings)
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_WR)

        for work in (take, deliver):
            threading.Thread(target=work, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = Link(listener.getsockname()[1])
        threading.Thread(target=accept, daemon=True).start()
        yield link
