"""Runs a server, and ends it with all that it started once our standard input closes.

That happens however cooptune ends, on `kill -9` too. This file is run as a script, as the leader
of a process group of its own.
"""

import os
import signal
import subprocess
import sys
import threading

PATIENCE = 15
"""Seconds between asking the server to stop and killing it."""


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    threading.Timer(PATIENCE, server.kill).start()


def _stop_once_input_closes(server: subprocess.Popen[bytes]) -> None:
    os.read(0, 1)
    _stop(server)


if __name__ == "__main__":
    try:
        server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
        # `pkill python` finds this process too, and not the server.
        signal.signal(signal.SIGTERM, lambda *_: _stop(server))
        threading.Thread(target=_stop_once_input_closes, args=[server]).start()
        print(f"It ended with the status {server.wait()}.", flush=True)
    except OSError as error:
        print(error, flush=True)
    finally:
        os.killpg(0, signal.SIGKILL)  # Its workers would keep their GPU.
