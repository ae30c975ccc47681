"""The process that holds R. It runs under R's own Python, and imports only rpy2.

A request is its length and its bytes; a reply also carries the CPU time of the call.
"""

import os
import queue
import shutil
import signal
import struct
import sys
import threading
import time
from pathlib import Path
from typing import BinaryIO

REQUEST_HEADER = struct.Struct("<Q")
REPLY_HEADER = struct.Struct("<Qd")


def _listen(pipe: BinaryIO, requests: "queue.Queue[bytes]", scratch: str) -> None:
    while len(header := pipe.read(REQUEST_HEADER.size)) == REQUEST_HEADER.size:
        requests.put(pipe.read(*REQUEST_HEADER.unpack(header)))
    # The parent is gone, perhaps killed while R is in an endless loop.
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _serve(scratch: str) -> None:
    # R reads and prints freely, so the protocol moves off the standard streams.
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=(inbox, requests, scratch), daemon=True).start()

    from rpy2 import rinterface
    from rpy2.rinterface_lib import embedded, openrlib

    embedded.set_initoptions(("rparity", "--quiet", "--vanilla"))
    rinterface.initr(interactive=False)
    source = Path(__file__).with_suffix(".R").read_text(encoding="utf-8")
    # Under the base environment, no user's function can mask one that the worker calls.
    prepare, run, reply = rinterface.evalr(f"local({{{source}}}, new.env(parent = baseenv()))")
    while True:
        prepare(rinterface.ByteSexpVector.from_memoryview(memoryview(requests.get())))
        started = time.process_time()
        run()
        seconds = time.process_time() - started
        answer = reply()
        outbox.write(REPLY_HEADER.pack(len(answer), seconds))
        outbox.write(openrlib.ffi.buffer(openrlib.RAW(answer.__sexp__._cdata), len(answer)))
        outbox.flush()


if __name__ == "__main__":
    del sys.path[0]  # This folder's modules must not shadow those that rpy2 imports.
    _serve(sys.argv[1])
