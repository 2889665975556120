"""Server processes on this machine: starting them, waiting for them, and ending them."""

import os
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2

from cooptune._core.errors import CooptuneError
from cooptune._core.progress import progress_bar

LOOPBACK = "127.0.0.1"
LAST_LINES = 25
_KEYS = ("VLLM_API_KEY", "LLAMA_API_KEY")
"""With these set, a server would refuse our calls."""


class Server:
    """One process, which only this machine can reach."""

    def __init__(self, command: Sequence[str], gpu: str | None, port: int, log: Path) -> None:
        self.root, self._log, self._name = f"http://{LOOPBACK}:{port}", log, Path(command[0]).name
        environment = {name: value for name, value in os.environ.items() if name not in _KEYS}
        environment |= {"VLLM_NO_USAGE_STATS": "1"}
        if gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = gpu
        keeper = [sys.executable, "-I", str(Path(__file__).with_name("keeper.py"))]
        with log.open("wb") as output:
            self._keeper = subprocess.Popen(
                [*keeper, *command, "--host", LOOPBACK, "--port", str(port)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,  # Ctrl-C must leave it up, to answer the calls in flight.
            )

    def last_lines(self, count: int) -> str:
        with self._log.open(encoding="utf-8", errors="backslashreplace") as lines:
            return "".join(line[:400].rstrip() + "\n" for line in deque(lines, count)).rstrip()

    def failure(self, what: str) -> CooptuneError:
        """The error for a server that has ended or hangs."""
        return CooptuneError(
            f"{self._name} {what}. Its log ends:\n{self.last_lines(LAST_LINES)}\n"
            "Put that right, then run the same command to resume."
        )

    def is_ready(self) -> bool:
        if self._keeper.poll() is not None:
            raise self.failure("did not start")
        with suppress(httpx2.RequestError):
            return httpx2.get(f"{self.root}/health", trust_env=False).is_success
        return False

    def stop(self) -> None:
        self._keeper.communicate()


def free_ports(count: int) -> list[int]:
    """Different ones, since all are held until the last is found."""
    with ExitStack() as held:
        found = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in found]


def wait_for(servers: Sequence[Server], name: str) -> None:
    """With no limit, since a first start downloads the model. The log's last line is shown."""
    with progress_bar(f"Starting {name}", len(servers), "servers") as bar:
        bar.miniters = 0
        while waiting := [server for server in servers if not server.is_ready()]:
            bar.set_postfix_str(waiting[0].last_lines(1)[-70:], refresh=False)
            bar.update(len(servers) - len(waiting) - bar.n)
            time.sleep(0.25)
