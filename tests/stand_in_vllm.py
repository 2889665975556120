"""Takes the place of `vllm`, which needs a GPU. It has a worker, and notes how it was started."""

import json
import os
import subprocess
import sys
from pathlib import Path

import scripted_server

notes, words = Path(os.environ["STAND_IN_NOTES"]), sys.argv[1:]
worker = subprocess.Popen(["sleep", "600"])
with (notes / "starts.jsonl").open("a") as file:
    pids, gpu = [os.getpid(), worker.pid], os.environ.get("CUDA_VISIBLE_DEVICES")
    print(json.dumps({"words": words, "pids": pids, "gpu": gpu}), file=file)
if (notes / "no start").exists():
    sys.exit("CUDA out of memory")


def reply(body):
    if (notes / "crash").exists() and len(chat.bodies) > 5:
        print("Engine core died", flush=True)
        os._exit(1)
    with (notes / "calls.jsonl").open("a") as file:
        print(json.dumps({"gpu": gpu, "model": body["model"]}), file=file)
    return f"{body['model']}\n[A{body['seed'] % 2}]"


def handle(request, body):
    return (200, b"", {}) if request.path == "/health" else chat._handle(request, body)


names = [words[1], *(json.loads(word)["name"] for word in words if word.startswith("{"))]
chat = scripted_server.ChatServer(reply, owner="vllm", models=names)
with scripted_server.serving(handle, port=int(words[words.index("--port") + 1])):
    worker.wait()
