"""SASL/PLAIN, as the user of AMQP_URL."""

import os
import subprocess

import kafka
import pika
import pytest

from clients import Confluent, KafkaPython, Kcat, Login, read
from records import TIMEOUT, log_of, orders


@pytest.fixture
def login() -> Login:
    credentials = pika.URLParameters(os.environ["AMQP_URL"]).credentials
    return credentials.username, credentials.password


@pytest.mark.parametrize("kind", [Kcat, Confluent, KafkaPython])
def test_a_client_logs_in(kind: type[Kcat | Confluent | KafkaPython], login: Login, address: str, topic: str) -> None:
    client, sent = kind(address, login), orders(range(20))
    client.produce(topic, sent)
    assert read(client, topic, len(sent), group=topic) == log_of(sent)


def test_a_wrong_password_is_refused_even_on_loopback(login: Login, address: str) -> None:
    wrong = (login[0], login[1] + "?")
    with subprocess.Popen(Kcat(address, wrong).command({}, "-L", "-m", str(TIMEOUT)), stderr=subprocess.PIPE) as kcat:
        assert kcat.stderr and any(b"the login was refused" in line for line in kcat.stderr)
        kcat.kill()  # it would go on trying
    with pytest.raises(kafka.errors.NoBrokersAvailable):
        kafka.KafkaConsumer(**KafkaPython(address, wrong).settings())
