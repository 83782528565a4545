"""A TCP proxy on loopback that holds everything back for a while. The lab's kernel has no netem."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def slow_link(target: tuple[str, int], round_trip: float) -> Iterator[int]:
    """Gives its port."""

    def accept() -> None:
        with suppress(OSError):
            while True:
                near = listener.accept()[0]
                time.sleep(round_trip)  # TCP's own handshake
                far = socket.create_connection(target)
                for source, sink in ((near, far), (far, near)):
                    _carry(source, sink, round_trip / 2)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


def _carry(source: socket.socket, sink: socket.socket, delay: float) -> None:
    under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def take() -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                under_way.put((time.monotonic() + delay, data))
        under_way.put((0, b""))

    def deliver() -> None:
        with suppress(OSError):
            for due, data in iter(under_way.get, (0, b"")):
                time.sleep(max(due - time.monotonic(), 0))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    for work in (take, deliver):
        threading.Thread(target=work, daemon=True).start()
