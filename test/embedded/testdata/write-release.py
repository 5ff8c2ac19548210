"""Has a usagi binary write what release_test.go opens, with every feature in use: write-release.py BINARY OUT.zip

The archive has a lone node's data directory in lone/1 and a cluster's in cluster/1 to 3, and beside those a backup
and the definitions of each. It needs Linux, pika and confluent-kafka.
"""
import contextlib
import json
import pathlib
import re
import signal
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from typing import Any, Iterator

import confluent_kafka
import pika

binary, out = sys.argv[1:]
YEAR = 365 * 24 * 3600 * 1000
SECRET = "the secret of a test's cluster"

QUEUES: dict[str, dict[str, Any]] = {
    "orders": {}, "later": {}, "dead": {}, "large": {}, "matched": {}, "unmatched": {}, "reminders": {}, "copied": {},
    "audit": {"x-queue-type": "quorum"},
    "returned": {"x-queue-type": "quorum"},
    "history": {"x-queue-type": "stream"},
    "migrated": {"x-queue-type": "stream"},
    "trimmed": {"x-queue-type": "stream", "x-max-length-bytes": 2000},
    "ranked": {"x-max-priority": 3},
    "work": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
    "stranded": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "rescued",
                 "x-dead-letter-strategy": "at-least-once"},
    "retried": {"x-delayed-retry-min": 10 * YEAR},
    "once": {"x-message-deduplication": True, "x-cache-ttl": 10 * YEAR},
    "perishable": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "perished", "x-message-ttl": 5000},
    "perished": {"x-single-active-consumer": True},
}


class Node:
    """A running node, with a channel in confirm mode."""

    def __init__(self, data: pathlib.Path, ready: str) -> None:
        self.data = data
        self.amqp, self.http, self.kafka = (re.findall(protocol + r" on ([\d.:]+)", ready)[0]
                                            for protocol in ("AMQP", "HTTP", "Kafka"))
        self.channel = pika.BlockingConnection(pika.URLParameters(f"amqp://{self.amqp}")).channel()
        self.channel.confirm_delivery()

    def run(self, command: str, *words: str) -> None:
        subprocess.run([binary, command, "--data-dir", self.data, *words], check=True, stdout=subprocess.DEVNULL)

    def publish(self, exchange: str, key: str, body: str, **properties: Any) -> None:
        self.channel.basic_publish(exchange, key, body, pika.BasicProperties(delivery_mode=2, **properties))

    def take(self, queue: str) -> int:
        return self.channel.basic_get(queue)[0].delivery_tag


@contextlib.contextmanager
def serving(site: pathlib.Path, count: int, ending: signal.Signals) -> Iterator[Node]:
    with tempfile.NamedTemporaryFile("w") as secret:
        print(SECRET, file=secret, flush=True)
        servers: list[subprocess.Popen[str]] = []
        try:
            for n in range(1, count + 1):
                flags = ["--data-dir", f"{site}/{n}", "--config", "/dev/null", "--name", f"node@{n}"]
                flags += [f"--{protocol}=127.0.0.1:0" for protocol in ("amqp", "http", "kafka")]
                if count > 1:
                    flags += ["--cluster", f"127.83.0.{n}:25683", "--cluster-secret-file", secret.name]
                if n > 1:
                    flags += ["--join", "127.83.0.1:25683"]
                servers.append(subprocess.Popen([binary, "serve", *flags], stdout=subprocess.PIPE, text=True))
            ready = [server.stdout.readline() for server in servers if server.stdout]
            yield Node(site / "1", ready[0])
        finally:
            for server in servers:
                server.send_signal(ending)
            for server in servers:
                server.wait()


def define(node: Node) -> None:
    channel = node.channel
    for name, arguments in QUEUES.items():
        channel.queue_declare(name, durable=True, arguments=arguments)
    for name, kind, settings in [
        ("events", "topic", {}),
        ("spare", "fanout", {}),
        ("by-header", "headers", {"alternate-exchange": "spare"}),
        ("by-hash", "x-consistent-hash", {"hash-header": "customer"}),
        ("delaying", "x-delayed-message", {"x-delayed-type": "direct"}),
    ]:
        channel.exchange_declare(name, kind, durable=True, arguments=settings)
    for name in "orders", "audit", "history":
        channel.queue_bind(name, "events", "order.*")
    channel.exchange_bind("by-header", "events", "letter.#")
    channel.queue_bind("matched", "by-header", "", {"x-match": "any", "colour": "red"})
    channel.queue_bind("matched", "by-hash", "3")
    channel.queue_bind("unmatched", "spare")
    channel.queue_bind("reminders", "delaying", "remind")
    node.run("topic", "create", "clicks", "--partitions", "3")
    for words in [
        ["add_vhost", "shop", "--description", "Läden", "--tags", "eu", "--default-queue-type", "quorum"],
        ["enable_vhost_deletion_protection", "shop"],
        ["set_vhost_limits", "-p", "shop", '{"max-queues": 7}'],
        ["add_user", "clerk", "clerk secret"],
        ["set_user_tags", "clerk", "monitoring"],
        ["set_user_limits", "clerk", '{"max-connections": 3}'],
        ["set_topic_permissions", "-p", "shop", "clerk", "amq.topic", "^a", "^b"],
        ["set_operator_policy", "-p", "shop", "cap", ".*", '{"max-length": 100}'],
        ["set_global_parameter", "site", '{"floor": 2}'],
        ["set_cluster_name", "warren"],
        ["set_parameter", "shovel", "copy", json.dumps({
            "src-uri": "amqp://", "src-queue": "history", "src-consumer-args": {"x-stream-offset": "first"},
            "dest-uri": "amqp://", "dest-queue": "copied"})],
    ]:
        node.run("ctl", *words)


def fill_queues(node: Node, place: str) -> None:
    channel, publish = node.channel, node.publish
    for n in 1, 2, 3:
        publish("events", "order.paid", f"{place} {n}", content_type="text/plain", headers={"n": n})
        publish("", "ranked", f"{place} {n}", priority=n)
    publish("events", "order.large", place * 300)  # stored once for all of its queues
    publish("", "large", place * 100_000)
    for queue in "work", "stranded", "retried":
        publish("", queue, place)
        channel.basic_reject(node.take(queue), requeue=queue == "retried")
    publish("", "returned", place)
    channel.basic_reject(node.take("returned"))
    publish("", "once", place, headers={"x-deduplication-header": place})
    publish("", "later", f"{place} far", headers={"x-deliver-after": 90 * YEAR})
    publish("delaying", "remind", f"{place} far", headers={"x-delay": 90 * YEAR})
    channel.queue_declare(place, durable=True)
    node.run("ctl", "add_user", place, f"{place} secret")
    node.run("ctl", "set_permissions", place, "", "", f"^{place}$")
    node.run("ctl", "set_policy", place, f"^{place}$", '{"max-length": 1}')
    channel.basic_ack(node.take("orders"))


def fill_streams(node: Node, place: str, partition: int) -> None:
    for n in range(5):
        node.publish("", "trimmed", f"{place} {n}".ljust(900))

    # As from another broker's stream, whose offsets begin at 100.
    load = struct.pack(">QIIBB", 100 + partition, 2, len(place), 0, 0) + bytes(2) + place.encode()
    urllib.request.urlopen(urllib.request.Request(
        f"http://{node.http}/api/usagi/queues/%2F/migrated/load?origin=old", load,
        {"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q="})).close()

    producer = confluent_kafka.Producer({
        "bootstrap.servers": node.kafka, "enable.idempotence": True, "compression.type": "zstd", "linger.ms": 500})
    for n in 1, 2, 3:
        producer.produce("clicks", f"{place} {n}".ljust(100), key=place, partition=partition)
    assert producer.flush(30) == 0
    consumer = confluent_kafka.Consumer({"bootstrap.servers": node.kafka, "group.id": place})
    consumer.commit(offsets=[confluent_kafka.TopicPartition("clicks", partition, 2)], asynchronous=False)
    consumer.close()


def write(site: pathlib.Path, count: int) -> None:
    """Adds the same things for each place in which they are to lie, which is part of their names."""
    with serving(site, count, signal.SIGTERM) as node:  # a clean stop moves everything to packs and manifests
        define(node)
        fill_queues(node, "pack")
        fill_streams(node, "pack", 0)
    with serving(site, count, signal.SIGKILL) as node:
        fill_queues(node, "log")
        fill_streams(node, "log", 1)
        while node.channel.queue_declare("copied", passive=True).method.message_count < 8:
            time.sleep(0.1)
        time.sleep(1.5)  # for the shovel to store its offset
        node.publish("", "later", "due", headers={"x-deliver-after": 5000})
        node.publish("delaying", "remind", "due", headers={"x-delay": 5000})
        node.publish("", "perishable", "stale")
    assert not any(b"log 1" in pack.read_bytes() for pack in site.rglob("*.pack")), "too slow: the log was flushed"
    keep(site, "*/**/*")
    with serving(site, count, signal.SIGTERM) as node:
        node.run("backup", f"{site}/backup.usagi")
        node.run("ctl", "export_definitions", f"{site}/definitions.json")
    keep(site, "*.*")


def keep(site: pathlib.Path, pattern: str) -> None:
    for path in sorted(site.glob(pattern)):
        if path.is_file() and path.name != "reserve":  # which has only zeros, and is made again
            archive.write(path, path.relative_to(site.parent))


with tempfile.TemporaryDirectory() as root, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
    write(pathlib.Path(root, "lone"), 1)
    write(pathlib.Path(root, "cluster"), 3)
