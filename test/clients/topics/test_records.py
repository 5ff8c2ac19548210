"""Producing and fetching, over both protocols."""

from contextlib import closing
from dataclasses import replace

import kafka
import pytest
from kafka.protocol.fetch import FetchRequest
from kafka.record import MemoryRecords
from pika.adapters.blocking_connection import BlockingChannel

from amqp_client import publish, replay
from clients import Client, Confluent, KafkaPython, read
from records import PARTITIONS, Log, log_of, orders, wait_until

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]  # in the order of their numbers
NEW_YEAR = 1_767_225_600_000


def stored_codecs(address: str, topic: str) -> set[str]:
    """Looks at the batches, since a client that doubts the broker sends them bare and says nothing."""
    partitions = [(n, -1, 0, -1, 1 << 20) for n in range(PARTITIONS)]  # with no epoch, from offset 0
    with closing(kafka.KafkaClient(bootstrap_servers=address, api_version=(2, 1))) as connection:
        connection.poll(future=connection.cluster.request_update())
        wait_until("it had connected", lambda: connection.poll(10) is not None and connection.ready(0))
        answer = connection.send(0, FetchRequest[10](-1, 0, 0, 1 << 20, 0, 0, -1, [(topic, partitions)], []))
        connection.poll(future=answer)
    fetched = [MemoryRecords(partition[-1]) for partition in answer.value.topics[0][1]]
    codecs = set()
    for records in fetched:
        while records.has_next():
            codecs.add(CODECS[records.next_batch().compression_type])
    return codecs


def times(log: Log) -> dict[tuple[int, int], int | None]:
    return {place: record.millis for place, record in log.items()}


@pytest.mark.parametrize("codec", CODECS)
def test_what_is_produced_comes_out_of_both_doors(
    client: Client, codec: str, topic: str, address: str, channel: BlockingChannel,
) -> None:
    sent = orders(range(300))
    client.produce(topic, sent, codec)
    assert stored_codecs(address, topic) - {"none"} == {codec} - {"none"}
    assert read(client, topic, len(sent)) == log_of(sent)
    assert replay(channel, topic, log_of(sent)) == log_of(sent)


def test_a_key_keeps_one_order_through_both_doors(client: Client, topic: str, channel: BlockingChannel) -> None:
    sent = orders(range(150))
    channel.exchange_declare(f"{topic}.events", "fanout", auto_delete=True)
    channel.exchange_bind(topic, f"{topic}.events")
    publish(channel, topic, sent[:50])
    client.produce(topic, sent[50:100], "gzip")
    publish(channel, f"{topic}.events", sent[100:])
    assert read(client, topic, len(sent), group=topic) == log_of(sent)
    assert replay(channel, topic, log_of(sent)) == log_of(sent)


def test_timestamps_cross_the_doors(client: Client, topic: str, address: str, channel: BlockingChannel) -> None:
    sent = [replace(record, millis=NEW_YEAR - 1000 * n) for n, record in enumerate(orders(range(30)))]
    publish(channel, topic, sent[:10])
    Confluent(address).produce(topic, sent[10:20])
    KafkaPython(address).produce(topic, sent[20:])
    assert times(read(client, topic, len(sent))) == times(log_of(sent))
    assert times(replay(channel, topic, log_of(sent))) == times(log_of(sent))


def test_an_offset_is_found_by_its_time(topic: str, address: str, channel: BlockingChannel) -> None:
    sent = [replace(orders([0])[0], millis=NEW_YEAR + 1000 * n) for n in range(20)]
    publish(channel, topic, sent[:10])
    KafkaPython(address).produce(topic, sent[10:], "lz4")
    partition = kafka.TopicPartition(topic, min(log_of(sent))[0])
    with closing(kafka.KafkaConsumer(bootstrap_servers=address)) as consumer:
        for after, offset in [(-5, 0), (3000, 3), (9001, 10), (14500, 15)]:
            found = consumer.offsets_for_times({partition: NEW_YEAR + after})
            assert found == {partition: (offset, sent[offset].millis)}
        assert consumer.offsets_for_times({partition: NEW_YEAR + 19001}) == {partition: None}


@pytest.mark.parametrize("version", ["0.8.2", "0.9", "0.10.0", "0.10.1", "0.11.0", "1.0.0"])
def test_an_old_client_shares_a_topic_with_new_ones(
    version: str, topic: str, address: str, channel: BlockingChannel,
) -> None:
    number = tuple(map(int, version.split(".")))
    old, sent = KafkaPython(address, version=number), orders(range(180), headers=number >= (0, 11))
    for n, codec in enumerate(["none", "gzip", "snappy", "lz4" if number >= (0, 10) else "none"]):
        old.produce(topic, sent[30 * n:30 * n + 30], codec)
    Confluent(address).produce(topic, sent[120:150], "zstd")
    publish(channel, topic, sent[150:170])
    first = read(old, topic, 170, group=topic)
    assert first == log_of(sent[:170])
    old.produce(topic, sent[170:])
    assert read(old, topic, 10, group=topic).items() == log_of(sent).items() - first.items()
    assert replay(channel, topic, log_of(sent)) == log_of(sent)
