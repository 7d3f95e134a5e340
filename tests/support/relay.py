"""A TCP relay on loopback whose connections can go silent, as after a NAT has dropped them."""

import asyncio
import threading
from contextlib import contextmanager, suppress

HOST = "127.0.0.1"


class Relay:
    def __init__(self, target_port):
        self._target_port = target_port
        self._generation = 0
        self._silent = False

    def go_silent(self):
        """Open connections swallow all bytes for good, and so do new ones until `recover`."""
        self._silent = True
        self._generation += 1

    def recover(self):
        self._silent = False

    async def serve(self, started):
        self.loop, self.stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, HOST, 0)
        self.port = server.sockets[0].getsockname()[1]
        started.set()
        await self.stop.wait()
        server.close()

    async def _connect(self, reader, writer):
        generation = None if self._silent else self._generation
        far_reader, far_writer = await asyncio.open_connection(HOST, self._target_port)
        try:
            with suppress(asyncio.CancelledError):
                await asyncio.gather(
                    self._copy(reader, far_writer, generation),
                    self._copy(far_reader, writer, generation),
                )
        finally:
            writer.close()
            far_writer.close()

    async def _copy(self, reader, writer, generation):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                if generation == self._generation:
                    writer.write(data)
        if generation == self._generation:
            writer.close()


@contextmanager
def relay_to(port):
    relay, started = Relay(port), threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(relay.serve(started)))
    thread.start()
    started.wait()
    try:
        yield relay
    finally:
        relay.loop.call_soon_threadsafe(relay.stop.set)
        thread.join()
