"""The broker under test is the one at AMQP_URL and KAFKA_ADDRESS. It must take this host for guest."""

import os
import uuid
from collections.abc import Iterator
from contextlib import closing

import pika
import pytest
from kafka.admin import KafkaAdminClient, NewTopic
from pika.adapters.blocking_connection import BlockingChannel

from clients import Client, Confluent, KafkaPython, Kcat
from records import PARTITIONS


@pytest.fixture(scope="session")
def address() -> str:
    return os.environ["KAFKA_ADDRESS"]


@pytest.fixture(scope="session")
def admin(address: str) -> Iterator[KafkaAdminClient]:
    with closing(KafkaAdminClient(bootstrap_servers=address)) as client:
        yield client


@pytest.fixture
def name() -> str:
    return f"clients-{uuid.uuid4()}"


@pytest.fixture
def topic(admin: KafkaAdminClient, name: str) -> Iterator[str]:
    admin.create_topics([NewTopic(name, PARTITIONS, 1)])
    yield name
    admin.delete_topics([name])


@pytest.fixture(params=[Kcat, Confluent, KafkaPython])
def client(request: pytest.FixtureRequest, address: str) -> Client:
    return request.param(address)


@pytest.fixture
def channel() -> Iterator[BlockingChannel]:
    with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel
