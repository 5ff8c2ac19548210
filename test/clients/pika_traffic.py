"""Carries real traffic through a broker with pika, and exits non-zero on a wrong result.

Usage: pika_traffic.py AMQP_URL
"""

import random
import sys
import uuid
from collections.abc import Callable

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.exceptions import UnroutableError
from pika.spec import Basic, BasicProperties

TIMEOUT = 20  # seconds to wait for a delivery
PERSISTENT = BasicProperties(delivery_mode=2)
REPLY_TO = "amq.rabbitmq.reply-to"


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        sys.exit(f"pika: {what}: got {got!r:.200}, want {want!r:.200}")


def receive(channel: BlockingChannel, queue: str, count: int) -> list[bytes]:
    """Consumes and acknowledges count messages, or as many as come in time."""
    bodies: list[bytes] = []
    for method, _, body in channel.consume(queue, inactivity_timeout=TIMEOUT):
        if method is None:
            break
        bodies.append(body)
        channel.basic_ack(method.delivery_tag)
        if len(bodies) == count:
            break
    channel.cancel()
    return bodies


def drain(channel: BlockingChannel, queue: str) -> list[bytes]:
    """Takes the messages that are ready now."""
    return list(iter(lambda: channel.basic_get(queue, auto_ack=True)[2], None))


def quorum_hello_world(channel: BlockingChannel, queue: str) -> None:
    channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum"})
    channel.basic_publish("", queue, b"Hello World!")
    expect("greeting", receive(channel, queue, 1), [b"Hello World!"])


def confirms(channel: BlockingChannel, queue: str) -> None:
    channel.queue_declare(queue, durable=True)
    channel.confirm_delivery()
    orders = [f"order {n}".encode() for n in range(200)]
    for order in orders:
        channel.basic_publish("", queue, order, PERSISTENT, mandatory=True)
    returned: list[bytes] = []
    try:
        channel.basic_publish("", f"{queue}.absent", b"stray", mandatory=True)
    except UnroutableError as error:
        returned = [message.body for message in error.messages]
    expect("returned", returned, [b"stray"])
    channel.basic_qos(prefetch_count=16)
    expect("orders", receive(channel, queue, len(orders)), orders)


def topic_routing(channel: BlockingChannel, queue: str) -> None:
    channel.confirm_delivery()
    channel.exchange_declare(queue, "topic", auto_delete=True)
    channel.queue_declare(queue, durable=True)
    for pattern in ("eu.*.paid", "#.refunded"):
        channel.queue_bind(queue, queue, pattern)
    for key in ("eu.fr.paid", "us.ny.paid", "eu.paid", "refunded", "eu.fr.refunded"):
        channel.basic_publish(queue, key, key.encode())
    expect("matching keys", drain(channel, queue), [b"eu.fr.paid", b"refunded", b"eu.fr.refunded"])


def transaction(channel: BlockingChannel, queue: str) -> None:
    channel.queue_declare(queue, durable=True)
    channel.tx_select()
    channel.basic_publish("", queue, b"abandoned", PERSISTENT)
    channel.tx_rollback()
    channel.basic_publish("", queue, b"debit", PERSISTENT)
    channel.basic_publish("", queue, b"credit", PERSISTENT)
    expect("before commit", drain(channel, queue), [])
    channel.tx_commit()
    expect("after commit", drain(channel, queue), [b"debit", b"credit"])


def direct_reply_to(channel: BlockingChannel, queue: str) -> None:
    def serve(server: BlockingChannel, _: Basic.Deliver, request: BasicProperties, body: bytes) -> None:
        server.basic_publish("", request.reply_to, body.upper(), BasicProperties(correlation_id=request.correlation_id))

    channel.queue_declare(queue, durable=True)
    channel.connection.channel().basic_consume(queue, serve, auto_ack=True)
    replies: list[tuple[str, bytes]] = []

    def collect(_: BlockingChannel, __: Basic.Deliver, reply: BasicProperties, body: bytes) -> None:
        replies.append((reply.correlation_id, body))
        channel.stop_consuming()

    channel.basic_consume(REPLY_TO, collect, auto_ack=True)
    channel.basic_publish("", queue, b"ping", BasicProperties(reply_to=REPLY_TO, correlation_id="call-1"))
    channel.connection.call_later(TIMEOUT, channel.stop_consuming)
    channel.start_consuming()
    expect("replies", replies, [("call-1", b"PING")])


def large_body(channel: BlockingChannel, queue: str) -> None:
    body = random.Random(1).randbytes(8 << 20)
    channel.queue_declare(queue, durable=True)
    channel.basic_publish("", queue, body, PERSISTENT)
    expect("large body", receive(channel, queue, 1), [body])


SCENARIOS: list[Callable[[BlockingChannel, str], None]] = [
    quorum_hello_world, confirms, topic_routing, transaction, direct_reply_to, large_body,
]


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for scenario in SCENARIOS:
        queue = f"pika-{uuid.uuid4()}"
        with pika.BlockingConnection(pika.URLParameters(sys.argv[1])) as connection:
            scenario(connection.channel(), queue)
            connection.channel().queue_delete(queue)
        print(f"pika: {scenario.__name__} ok")


if __name__ == "__main__":
    main()
