"""A real llama-server on loopback."""

import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

from helpers import free_port


@contextmanager
def llama_server(model, *options):
    """Yields its URL and its process. Its log goes beside the model's file."""
    port, log = free_port(), model.with_name("server.log")
    command = ["llama-server", "--model", model, "--host", "127.0.0.1", "--port", port, *options]
    with (
        log.open("w") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as server,
    ):
        try:
            for _ in range(300):
                assert server.poll() is None, log.read_text()
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1", server
        finally:
            server.kill()
