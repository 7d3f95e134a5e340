"""The `nodeherd` command."""

import os
import signal

# The kernel drops a signal that a container's first process has no handler for. This ends that
# process as SIGTERM ends any other, until a service sets a handler that stops it in good order.
# It is here, ahead of every other import, because loading a service takes seconds.
if os.getpid() == 1:
    signal.signal(signal.SIGTERM, lambda number, _frame: os._exit(128 + number))

# Our matrices are small. With a thread for each core, NumPy only spins and takes memory.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
