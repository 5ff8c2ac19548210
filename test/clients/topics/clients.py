"""Three of Kafka's clients behind one face, so that each goes through the same tests."""

import json
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import confluent_kafka
import kafka

from records import PARTITIONS, TIMEOUT, Log, Placed, Record, once_each, wait_until

Login = tuple[str, str]


@dataclass
class Reader:
    """What a consumer that runs in the background has got so far."""

    received: list[Placed] = field(default_factory=list)
    partitions: set[int] = field(default_factory=set)


class Client(Protocol):
    def produce(self, topic: str, records: list[Record], compression: str = "none") -> None:
        """Returns once the broker has them all."""

    def consume(self, topic: str, group: str | None = None) -> AbstractContextManager[Reader]:
        """Reads from the group's offsets, or else from the start. A member commits before it leaves."""


@contextmanager
def in_background(work: Callable[[Reader, threading.Event], None]) -> Iterator[Reader]:
    reader, stop = Reader(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(work, reader, stop)
        try:
            yield reader
        finally:
            stop.set()
            outcome.result()


def librdkafka_settings(address: str, login: Login | None) -> dict[str, str]:
    settings = {"bootstrap.servers": address}
    if login:
        settings |= {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN",
                     "sasl.username": login[0], "sasl.password": login[1]}
    return settings


# It lingers so that a batch has enough records to be worth compressing.
LIBRDKAFKA_PRODUCER = {"partitioner": "murmur2_random", "enable.idempotence": "true", "linger.ms": "50",
                       "message.timeout.ms": str(1000 * TIMEOUT)}
LIBRDKAFKA_CONSUMER = {"auto.offset.reset": "earliest", "check.crcs": "true", "fetch.wait.max.ms": "20",
                       "heartbeat.interval.ms": "100"}


@dataclass
class Kcat:
    address: str
    login: Login | None = None

    def command(self, settings: dict[str, str], *arguments: str) -> list[str]:
        settings = librdkafka_settings(self.address, self.login) | settings
        return ["kcat", "-b", self.address, *(f"-X{name}={value}" for name, value in settings.items()), *arguments]

    def produce(self, topic: str, records: list[Record], compression: str = "none") -> None:
        (headers,) = {record.headers for record in records}  # it takes one set for all
        command = self.command(LIBRDKAFKA_PRODUCER | {"compression.codec": compression}, "-P", "-t", topic, "-K:",
                               *(f"-H{name}={value.decode()}" for name, value in headers))
        lines = b"".join(record.key + b":" + record.value + b"\n" for record in records)
        subprocess.run(command, input=lines, check=True, timeout=TIMEOUT)

    @contextmanager
    def consume(self, topic: str, group: str | None = None) -> Iterator[Reader]:
        mode = ["-G", group, topic] if group else ["-C", "-t", topic, "-o", "beginning"]
        reader = Reader()

        def read_records(lines: Iterator[bytes]) -> None:
            for m in map(json.loads, lines):
                flat = m.get("headers", [])
                headers = tuple(zip(flat[::2], map(str.encode, flat[1::2])))
                record = Record(m["key"].encode(), m["payload"].encode(), headers, m["ts"])
                reader.received.append(((m["partition"], m["offset"]), record))

        def read_rebalances(lines: Iterator[bytes]) -> None:
            for line in lines:
                if b"rebalanced" in line:
                    reader.partitions = set(map(int, re.findall(rb"\[(\d+)\]", line.partition(b"assigned:")[2])))
                else:
                    print(line)

        command = self.command(LIBRDKAFKA_CONSUMER, "-u", "-J", *mode)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as kcat:
            with ThreadPoolExecutor(2) as pool:
                assert kcat.stdout and kcat.stderr
                outcomes = [pool.submit(read_records, kcat.stdout), pool.submit(read_rebalances, kcat.stderr)]
                try:
                    yield reader
                    kcat.terminate()
                    assert kcat.wait(TIMEOUT) == 0
                finally:
                    kcat.kill()
        for outcome in outcomes:
            outcome.result()


@dataclass
class Confluent:
    address: str
    login: Login | None = None

    def settings(self) -> dict[str, str]:
        return librdkafka_settings(self.address, self.login)

    def produce(self, topic: str, records: list[Record], compression: str = "none") -> None:
        producer = confluent_kafka.Producer(self.settings() | LIBRDKAFKA_PRODUCER | {"compression.codec": compression})
        producer.list_topics(topic, TIMEOUT)  # or else it may take a second to ask
        errors = []
        for r in records:
            producer.produce(topic, r.value, r.key, headers=list(r.headers), timestamp=r.millis or 0,
                             on_delivery=lambda error, _: errors.append(error))
        producer.flush(TIMEOUT)
        assert errors == [None] * len(records)

    def consume(self, topic: str, group: str | None = None) -> AbstractContextManager[Reader]:
        def work(reader: Reader, stop: threading.Event) -> None:
            own = {"group.id": group or "unused", "enable.auto.commit": bool(group)}
            with closing(confluent_kafka.Consumer(self.settings() | LIBRDKAFKA_CONSUMER | own)) as consumer:
                if group:
                    consumer.subscribe([topic])
                else:
                    start = confluent_kafka.OFFSET_BEGINNING
                    consumer.assign([confluent_kafka.TopicPartition(topic, n, start) for n in range(PARTITIONS)])
                while not stop.is_set():
                    if (m := consumer.poll(0.02)) is not None:  # consume() may skip records in a rebalance
                        assert not m.error()
                        record = Record(m.key(), m.value(), tuple(m.headers() or ()), m.timestamp()[1])
                        reader.received.append(((m.partition(), m.offset()), record))
                    reader.partitions = {p.partition for p in consumer.assignment()}

        return in_background(work)


@dataclass
class KafkaPython:
    address: str
    login: Login | None = None
    version: tuple[int, ...] | None = None  # of the Kafka that it takes the broker for; it asks by default

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"bootstrap_servers": self.address, "api_version": self.version}
        if self.login:
            settings |= {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "PLAIN",
                         "sasl_plain_username": self.login[0], "sasl_plain_password": self.login[1]}
        return settings

    def produce(self, topic: str, records: list[Record], compression: str = "none") -> None:
        codec = None if compression == "none" else compression
        with closing(kafka.KafkaProducer(**self.settings(), compression_type=codec, linger_ms=1000)) as producer:
            sent = [producer.send(topic, r.value, r.key, list(r.headers), timestamp_ms=r.millis) for r in records]
            producer.flush(TIMEOUT)
            for outcome in sent:
                outcome.get(TIMEOUT)

    def consume(self, topic: str, group: str | None = None) -> AbstractContextManager[Reader]:
        def work(reader: Reader, stop: threading.Event) -> None:
            consumer = kafka.KafkaConsumer(topic, **self.settings(), group_id=group, auto_offset_reset="earliest",
                                           fetch_max_wait_ms=20, heartbeat_interval_ms=100)
            with closing(consumer):
                while not stop.is_set():
                    for batch in consumer.poll(20).values():
                        reader.received += [
                            ((m.partition, m.offset), Record(m.key, m.value, tuple(m.headers), m.timestamp))
                            for m in batch
                        ]
                    reader.partitions = {p.partition for p in consumer.assignment()}

        return in_background(work)


def read(client: Client, topic: str, count: int, group: str | None = None) -> Log:
    with client.consume(topic, group) as reader:
        wait_until(f"{count} records had come", lambda: len(reader.received) >= count)
    return once_each(reader.received)
