"""Kills a cluster of a usagi binary in the middle of a rebalance, for relocation_test.go.

    write-relocation.py BINARY OUT.zip

The archive has the three data directories in cluster/1 to 3. It needs Linux and pika.
"""
import contextlib
import json
import pathlib
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from typing import Any

import pika

binary, out = sys.argv[1:]
LONG, SIZE = 2000, 6000

# Of twelve queues, these are the first that a rebalance takes to another shard, all at once.
QUEUE, STREAM, RANKED, UNIQUE = "q01", "q04", "q07", "q10"
ARGUMENTS: dict[str, dict[str, Any]] = {
    STREAM: {"x-queue-type": "stream"},
    RANKED: {"x-max-priority": 3},
    UNIQUE: {"x-message-deduplication": True, "x-cache-ttl": 10 * 365 * 24 * 3600 * 1000},
}


def serve(site: pathlib.Path, n: int, servers: contextlib.ExitStack) -> str:
    """Starts a node, and returns the line that says where it listens."""
    flags = ["--data-dir", f"{site}/{n}", "--config", "/dev/null", "--name", f"node@{n}"]
    flags += [f"--{protocol}=127.0.0.1:0" for protocol in ("amqp", "http", "kafka")]
    flags += ["--cluster", f"127.83.1.{n}:25683", "--cluster-secret-file", f"{site}/secret"]
    if n > 1:
        flags += ["--join", "127.83.1.1:25683"]
    server = servers.enter_context(subprocess.Popen([binary, "serve", *flags], stdout=subprocess.PIPE, text=True))
    servers.callback(server.kill)
    assert server.stdout
    return server.stdout.readline()


def state_of(queue: str, http: str) -> str:
    login = {"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q="}
    request = urllib.request.Request(f"http://{http}/api/queues/%2F/{queue}", headers=login)
    with urllib.request.urlopen(request) as reply:
        return str(json.load(reply)["state"])


def write(site: pathlib.Path, servers: contextlib.ExitStack) -> None:
    (site / "secret").write_text("the secret of a test's cluster")
    ready = serve(site, 1, servers)
    amqp, http = (re.findall(protocol + r" on ([\d.:]+)", ready)[0] for protocol in ("AMQP", "HTTP"))
    channel = pika.BlockingConnection(pika.URLParameters(f"amqp://{amqp}")).channel()
    channel.confirm_delivery()

    def publish(queue: str, body: str, **properties: Any) -> None:
        channel.basic_publish("", queue, body, pika.BasicProperties(delivery_mode=2, **properties))

    for name in (f"q{n:02}" for n in range(12)):
        channel.queue_declare(name, durable=True, arguments=ARGUMENTS.get(name))
    for n in range(LONG):
        for name in QUEUE, STREAM:
            publish(name, str(n).ljust(SIZE))
    for _ in range(10):  # so that positions differ between the queue and its copy
        channel.basic_get(QUEUE, auto_ack=True)
    publish(RANKED, "low")
    publish(RANKED, "high", priority=3)
    publish(UNIQUE, "first", headers={"x-deduplication-header": "a"})
    for n in 2, 3:
        serve(site, n, servers)
    subprocess.run([binary, "cluster", "replicas", "3", "--data-dir", f"{site}/1"],
                   check=True, stdout=subprocess.DEVNULL)
    rebalance = subprocess.Popen([binary, "cluster", "rebalance", "--data-dir", f"{site}/1"], stdout=subprocess.DEVNULL)
    servers.callback(rebalance.kill)
    while state_of(QUEUE, http) != "moving":
        time.sleep(0.005)
    for name in QUEUE, STREAM:
        publish(name, str(LONG).ljust(SIZE))
    publish(RANKED, "during")


with tempfile.TemporaryDirectory() as root, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
    cluster = pathlib.Path(root, "cluster")
    cluster.mkdir()
    with contextlib.ExitStack() as running:
        write(cluster, running)
    for path in sorted(cluster.glob("*/**/*")):
        if path.is_file() and path.name != "reserve":  # which has only zeros, and is made again
            archive.write(path, path.relative_to(root))
