"""The application of topics/test_applications.py, written with confluent-kafka.

    python3 librdkafka_application.py ADDRESS COMMAND ARGUMENT...
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition

SETTINGS = {"bootstrap.servers": sys.argv[1]}
if "SCRAM_MECHANISM" in os.environ:
    SETTINGS |= {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": os.environ["SCRAM_MECHANISM"],
                 "sasl.username": os.environ["SCRAM_USER"], "sasl.password": os.environ["SCRAM_PASSWORD"]}


def send(producer: Producer, topic: str, value: bytes) -> None:
    errors = []
    producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    assert errors == [None], errors


def transactional_producer(name: str) -> Producer:
    producer = Producer(SETTINGS | {"transactional.id": name})
    producer.init_transactions()
    return producer


def consume(topic: str, group: str, auto_commit: bool = True) -> Iterator[tuple[Consumer, Message]]:
    own = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": auto_commit}
    with closing(Consumer(SETTINGS | own)) as consumer:
        consumer.subscribe([topic])
        while True:
            record = consumer.poll()
            assert not record.error(), record.error()
            yield consumer, record
            if record.value() == b"end":
                return


def produce(topic: str, *values: str) -> None:
    producer = Producer(SETTINGS)
    for value in values:
        send(producer, topic, value.encode())


def read(topic: str, group: str) -> None:
    for _, record in consume(topic, group):
        print(record.offset(), record.value().decode(), flush=True)


def relay(source: str, group: str, target: str) -> None:
    producer = Producer(SETTINGS)
    for _, record in consume(source, group):
        send(producer, target, record.value().upper())


def transact(source: str, group: str, target: str) -> None:
    producer = transactional_producer(group)
    for consumer, record in consume(source, group, auto_commit=False):
        producer.begin_transaction()
        send(producer, target, record.value().upper())
        position = TopicPartition(source, record.partition(), record.offset() + 1)
        producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata())
        if record.value() in (b"end", b"bad"):
            producer.abort_transaction()
        else:
            producer.commit_transaction()


def fence(topic: str) -> None:
    zombie = transactional_producer(topic)
    zombie.begin_transaction()
    send(zombie, topic, b"zombie")
    successor = transactional_producer(topic)
    try:
        zombie.commit_transaction()
    except KafkaException as error:
        print(error)
    successor.begin_transaction()
    send(successor, topic, b"end")
    successor.commit_transaction()


COMMANDS: dict[str, Callable[..., None]] = {
    "produce": produce, "read": read, "relay": relay, "transact": transact, "fence": fence,
}
COMMANDS[sys.argv[2]](*sys.argv[3:])
