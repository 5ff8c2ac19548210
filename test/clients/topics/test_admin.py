"""The clients that manage topics and groups."""

from concurrent.futures import Future
from typing import Any

import confluent_kafka.admin as confluent
import kafka.admin
import kafka.errors
import pytest
from confluent_kafka import KafkaError, KafkaException

from clients import Confluent, KafkaPython, read
from records import TIMEOUT, orders, wait_until


def outcome(futures: dict[Any, Future[Any]]) -> Any:
    (future,) = futures.values()
    return future.result(TIMEOUT)


def refusal(futures: dict[Any, Future[Any]]) -> int:
    with pytest.raises(KafkaException) as raised:
        outcome(futures)
    return raised.value.args[0].code()


def test_confluent_manages_a_topic(address: str, name: str) -> None:
    admin = confluent.AdminClient(Confluent(address).settings())
    misspelt = confluent.NewTopic(name, 2, 1, config={"cleanup.policy": "compacted"})
    assert refusal(admin.create_topics([misspelt])) == KafkaError.INVALID_CONFIG
    assert refusal(admin.create_topics([confluent.NewTopic(name, 2, 9)])) == KafkaError.INVALID_REPLICATION_FACTOR
    wanted = confluent.NewTopic(name, 2, 1, config={"retention.ms": "3600000"})
    outcome(admin.create_topics([wanted], validate_only=True))
    outcome(admin.create_topics([wanted]))
    assert refusal(admin.create_topics([wanted])) == KafkaError.TOPIC_ALREADY_EXISTS
    configs = outcome(admin.describe_configs([confluent.ConfigResource("topic", name)]))
    assert (configs["retention.ms"].value, configs["retention.bytes"].value) == ("3600000", "-1")
    outcome(admin.alter_configs([confluent.ConfigResource("topic", name, {"compression.type": "lz4"})]))
    configs = outcome(admin.describe_configs([confluent.ConfigResource("topic", name)]))
    assert (configs["retention.ms"].value, configs["compression.type"].value) == ("-1", "lz4")
    outcome(admin.create_partitions([confluent.NewPartitions(name, 5)]))
    assert refusal(admin.create_partitions([confluent.NewPartitions(name, 3)])) == KafkaError.INVALID_PARTITIONS
    assert sorted(admin.list_topics(timeout=TIMEOUT).topics[name].partitions) == [0, 1, 2, 3, 4]
    outcome(admin.delete_topics([name]))
    assert refusal(admin.delete_topics([name])) == KafkaError.UNKNOWN_TOPIC_OR_PART


def test_kafka_python_manages_a_topic(admin: kafka.admin.KafkaAdminClient, name: str) -> None:
    wanted = kafka.admin.NewTopic(name, 2, 1, topic_configs={"retention.bytes": "1000000"})
    admin.create_topics([wanted])
    with pytest.raises(kafka.errors.TopicAlreadyExistsError):
        admin.create_topics([wanted])
    (described,) = admin.describe_configs([kafka.admin.ConfigResource("topic", name)])
    assert ("retention.bytes", "1000000") in [config[:2] for config in described.resources[0][-1]]
    admin.create_partitions({name: kafka.admin.NewPartitions(3)})
    assert [len(t["partitions"]) for t in admin.describe_topics([name])] == [3]
    admin.delete_topics([name])
    assert name not in admin.list_topics()


def test_a_group_is_listed_and_deleted_once_empty(
    admin: kafka.admin.KafkaAdminClient, address: str, topic: str,
) -> None:
    client = KafkaPython(address)
    client.produce(topic, orders(range(10)))
    with client.consume(topic, group=topic) as member:
        wait_until("it had read", lambda: len(member.received) == 10)
        (group,) = confluent.AdminClient(Confluent(address).settings()).list_groups(topic, TIMEOUT)
        assert (group.state, group.protocol, len(group.members)) == ("Stable", "range", 1)
        assert admin.delete_consumer_groups([topic]) == [(topic, kafka.errors.NonEmptyGroupError)]
    assert (topic, "consumer") in admin.list_consumer_groups()
    assert admin.delete_consumer_groups([topic]) == [(topic, kafka.errors.NoError)]
    assert (topic, "consumer") not in admin.list_consumer_groups()
    assert len(read(client, topic, 10, group=topic)) == 10
