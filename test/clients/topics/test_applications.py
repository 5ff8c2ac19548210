"""One application, written with each of four clients at their default settings. Each program has these commands:

    produce TOPIC VALUE...
    read TOPIC GROUP                prints the offset and the value of each committed record
    relay SOURCE GROUP TARGET       writes each value in capitals, and commits its offset
    transact SOURCE GROUP TARGET    does so in a transaction each, which it aborts for "end" and "bad"
    fence TOPIC                     has a producer take the place of one that has written "zombie", and write "end";
                                    prints why the first could not commit

Those that consume stop after the value "end". They log in if SCRAM_MECHANISM, SCRAM_USER and SCRAM_PASSWORD are set.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import kafka
import pika
import pytest
from kafka.admin import KafkaAdminClient, NewTopic

from records import TIMEOUT, wait_until

CLIENTS = Path(__file__).parent.parent
WITH_TRANSACTIONS = ["sarama", "kafkajs", "librdkafka"]
each_client = pytest.mark.parametrize("application", [*WITH_TRANSACTIONS, "kafka-go"], indirect=True)
each_transactional_client = pytest.mark.parametrize("application", WITH_TRANSACTIONS, indirect=True)


@dataclass
class Application:
    program: list[str]
    variables: dict[str, str] = field(default_factory=dict)

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        return subprocess.Popen(["timeout", str(TIMEOUT), *self.program, *arguments],
                                stdout=subprocess.PIPE, text=True, env=os.environ | self.variables)

    def run(self, *arguments: str) -> str:
        with self.start(*arguments) as process:
            output, _ = process.communicate()
        assert process.returncode == 0, output
        return output

    def values(self, topic: str) -> list[str]:
        """Gives what the topic has before an "end", which it adds."""
        self.run("produce", topic, "end")
        return [line.split()[1] for line in self.run("read", topic, f"{topic}-reader").splitlines()][:-1]


@pytest.fixture
def application(request: pytest.FixtureRequest, address: str) -> Application:
    program = {
        "kafkajs": ["node", str(CLIENTS / "kafkajs" / "application.js")],
        "librdkafka": [sys.executable, "-B", str(CLIENTS / "librdkafka_application.py")],
    }.get(request.param) or [os.environ["GO_CLIENTS"], request.param]
    return Application([*program, address])


@pytest.fixture
def new_topics(admin: KafkaAdminClient, name: str) -> Iterator[tuple[str, str]]:
    """Gives two names that no topic has."""
    names = (f"{name}-source", f"{name}-target")
    yield names
    for topic in names:
        with suppress(kafka.errors.UnknownTopicOrPartitionError):
            admin.delete_topics([topic])


@pytest.fixture
def producer(address: str) -> Iterator[kafka.KafkaProducer]:
    with closing(kafka.KafkaProducer(bootstrap_servers=address, acks="all", linger_ms=60_000)) as producer:
        yield producer


def write_batch(producer: kafka.KafkaProducer, topic: str, *values: str) -> None:
    """A value's first letter is its key."""
    sent = [producer.send(topic, value.encode(), value[0].encode()) for value in values]
    producer.flush(TIMEOUT)
    for outcome in sent:
        outcome.get(TIMEOUT)


def stored(address: str, topic: str) -> list[str]:
    """Gives the records as read prints them, even those that have been aborted."""
    command = ["kcat", "-b", address, "-C", "-t", topic, "-eq", "-f", "%o %s\n",
               "-Xisolation.level=read_uncommitted", "-Xfetch.wait.max.ms=10"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=TIMEOUT).stdout.splitlines()


def committed(admin: KafkaAdminClient, group: str) -> list[int]:
    return [position.offset for position in admin.list_consumer_group_offsets(group).values()]


@each_client
def test_a_relay_between_new_topics_goes_on_where_it_stopped(
    application: Application, admin: KafkaAdminClient, address: str, name: str, new_topics: tuple[str, str],
) -> None:
    source, target = new_topics
    for values in (["a", "b", "end"], ["c", "end"]):
        application.run("produce", source, *values)
        application.run("relay", source, name, target)
    assert committed(admin, name) == [5]
    wait_until("all is stored", lambda: len(stored(address, target)) >= 5)  # kafka-go asks for no acks
    assert stored(address, target) == ["0 A", "1 B", "2 END", "3 C", "4 END"]


@each_transactional_client
def test_an_abort_takes_back_records_and_offsets(
    application: Application, admin: KafkaAdminClient, producer: kafka.KafkaProducer, address: str, name: str,
    new_topics: tuple[str, str],
) -> None:
    source, target = new_topics
    write_batch(producer, source, "a", "bad", "b", "end")
    application.run("transact", source, name, target)
    assert [line.split()[1] for line in stored(address, target)] == ["A", "BAD", "B", "END"]
    assert committed(admin, name) == [3]
    assert application.values(target) == ["A", "B"]


@each_transactional_client
def test_a_zombie_is_fenced(application: Application, address: str, name: str, new_topics: tuple[str, str]) -> None:
    topic, _ = new_topics
    assert re.search("fence|old epoch", application.run("fence", topic), re.IGNORECASE)
    zombie, end = stored(address, topic)
    assert (zombie, application.run("read", topic, name)) == ("0 zombie", f"{end}\n")


@each_client
def test_a_compacted_topic_is_read_to_its_end(
    application: Application, admin: KafkaAdminClient, producer: kafka.KafkaProducer, address: str, name: str,
    new_topics: tuple[str, str],
) -> None:
    topic, _ = new_topics
    eager = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.01", "segment.ms": "100",
             "max.compaction.lag.ms": "100", "delete.retention.ms": "1"}
    admin.create_topics([NewTopic(topic, 1, 1, topic_configs=eager)])
    # The log will lose its start and its end, a whole batch, and the first, middle and last records of another.
    for batch in (["a0"], ["a1", "b2", "c3", "d4", "f5"], ["a6", "c7"], ["a8", "c9", "f10", "g11"]):
        write_batch(producer, topic, *batch)
    producer.send(topic, None, b"g")
    producer.flush(TIMEOUT)
    survivors = ["2 b2", "4 d4", "8 a8", "9 c9", "10 f10"]
    wait_until("it is compacted", lambda: stored(address, topic) == survivors)
    with application.start("read", topic, name) as reader:
        assert reader.stdout and [reader.stdout.readline().strip() for _ in survivors] == survivors
        write_batch(producer, topic, "end")
        assert reader.stdout.read() == "13 end\n"
    assert reader.returncode == 0


@each_client
def test_a_client_logs_in_by_scram(application: Application, name: str, new_topics: tuple[str, str]) -> None:
    topic, _ = new_topics
    credentials = pika.URLParameters(os.environ["AMQP_URL"]).credentials

    def by(mechanism: str) -> Application:
        return replace(application, variables={
            "SCRAM_MECHANISM": mechanism, "SCRAM_USER": credentials.username, "SCRAM_PASSWORD": credentials.password})

    by("SCRAM-SHA-256").run("produce", topic, "end")
    assert by("SCRAM-SHA-512").run("read", topic, name) == "0 end\n"
