"""Consumer groups."""

from collections import Counter
from contextlib import closing

import pytest
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.admin import KafkaAdminClient
from pika.adapters.blocking_connection import BlockingChannel

from amqp_client import publish
from clients import Client, Confluent, KafkaPython, Kcat, Reader, read
from records import PARTITIONS, log_of, once_each, orders, wait_until


@pytest.fixture(autouse=True)
def offsets_at_zero(address: str, topic: str) -> None:
    """If librdkafka 2.0 loses a partition while it asks for the start, it rewinds to that on getting it back."""
    with closing(KafkaConsumer(bootstrap_servers=address, group_id=topic, enable_auto_commit=False)) as consumer:
        consumer.commit({TopicPartition(topic, n): OffsetAndMetadata(0, "") for n in range(PARTITIONS)})


def wait_for_shares(*members: Reader) -> None:
    def shared() -> bool:
        shares = [member.partitions for member in members]
        return all(shares) and sorted(n for share in shares for n in share) == list(range(PARTITIONS))

    wait_until(f"{len(members)} members had shared the partitions", shared)


def test_members_share_a_topic_and_go_on_from_each_other(
    client: Client, topic: str, admin: KafkaAdminClient, channel: BlockingChannel,
) -> None:
    sent = orders(range(200))
    with client.consume(topic, group=topic) as first:
        wait_for_shares(first)
        with client.consume(topic, group=topic) as second:
            wait_for_shares(first, second)
            client.produce(topic, sent[:80])
            publish(channel, topic, sent[80:100])
            wait_until("both had read", lambda: len(first.received) + len(second.received) >= 100)
            for member in first, second:
                assert {partition for (partition, _), _ in member.received} == member.partitions
            (group,) = admin.describe_consumer_groups([topic])
            assert (group.state, len(group.members)) == ("Stable", 2)
        wait_for_shares(first)
        client.produce(topic, sent[100:150])
        wait_until("the first had taken over", lambda: len(first.received) + len(second.received) >= 150)
    done = once_each(first.received + second.received)
    assert done == log_of(sent[:150])
    committed = {p.partition: mark.offset for p, mark in admin.list_consumer_group_offsets(topic).items()}
    assert committed == Counter(partition for partition, _ in done)

    client.produce(topic, sent[150:])
    assert read(client, topic, 50, group=topic).items() == log_of(sent).items() - done.items()


def test_different_clients_make_one_group(topic: str, address: str, channel: BlockingChannel) -> None:
    sent = orders(range(60))
    with (KafkaPython(address).consume(topic, topic) as a, Confluent(address).consume(topic, topic) as b,
          Kcat(address).consume(topic, topic) as c):
        wait_for_shares(a, b, c)
        publish(channel, topic, sent)
        wait_until("all had read", lambda: len(a.received + b.received + c.received) >= len(sent))
        assert once_each(a.received + b.received + c.received) == log_of(sent)
