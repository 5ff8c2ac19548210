"""Has a usagi binary write the data directory that release_test.go opens: write-data-dir.py BINARY OUT.zip"""
import contextlib
import pathlib
import re
import signal
import subprocess
import sys
import tempfile
import zipfile

import pika

binary, out = sys.argv[1:]
YEAR = 365 * 24 * 3600 * 1000


@contextlib.contextmanager
def serving(data, ending):
    flags = ["--data-dir", data, "--config", "/dev/null", "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    with subprocess.Popen([binary, "serve", *flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"AMQP on ([\d.:]+)", server.stdout.readline())[1]
            with pika.BlockingConnection(pika.URLParameters(f"amqp://{address}")) as connection:
                channel = connection.channel()
                channel.confirm_delivery()
                yield channel
        finally:
            server.send_signal(ending)


def ctl(data, *words):
    subprocess.run([binary, "ctl", "--data-dir", data, *words], check=True)


def fill(data, channel, place):
    """Adds the same things for each place in which they are to lie, which is part of their names."""
    def publish(exchange, key, body, **properties):
        channel.basic_publish(exchange, key, body, pika.BasicProperties(delivery_mode=2, **properties), mandatory=True)

    for n in 1, 2, 3:
        publish("events", "order.paid", f"{place} {n}", content_type="text/plain", headers={"n": n})
        publish("", "ranked", f"{place} {n}", priority=n)
    publish("events", "order.large", place * 300)  # stored once for all of its queues
    publish("", "work", place)
    channel.basic_reject(channel.basic_get("work")[0].delivery_tag, requeue=False)
    publish("", "later", f"{place} far", headers={"x-deliver-after": 90 * YEAR})
    channel.queue_declare(place, durable=True)
    ctl(data, "add_user", place, f"{place} secret")
    ctl(data, "set_permissions", place, "", "", f"^{place}$")
    ctl(data, "set_policy", place, f"^{place}$", '{"max-length": 1}')
    channel.basic_ack(channel.basic_get("orders")[0].delivery_tag)


with tempfile.TemporaryDirectory() as data:
    with serving(data, signal.SIGTERM) as channel:  # a clean stop moves everything to packs and manifests
        channel.exchange_declare("events", "topic", durable=True)
        for name, arguments in {
            "orders": {}, "audit": {"x-queue-type": "quorum"}, "history": {"x-queue-type": "stream"},
            "ranked": {"x-max-priority": 3}, "later": {}, "dead": {},
            "work": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
        }.items():
            channel.queue_declare(name, durable=True, arguments=arguments)
        for name in "orders", "audit", "history":
            channel.queue_bind(name, "events", "order.*")
        fill(data, channel, "pack")
    with serving(data, signal.SIGKILL) as channel:
        fill(data, channel, "log")
        channel.basic_publish("", "later", "due", pika.BasicProperties(delivery_mode=2, headers={"x-deliver-after": 3000}))
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for path in sorted(pathlib.Path(data).rglob("*")):
            if path.is_file() and path.name != "reserve":  # which has only zeros, and is made again
                archive.write(path, path.relative_to(data))
