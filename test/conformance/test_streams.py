"""Queues declared with x-queue-type stream, read over AMQP 0-9-1."""

import datetime
import time

import pika
import pytest
from support import bodies, channel_error, IN_VHOST, STREAM


@pytest.fixture
def stream(ch):
    """Holds a, b, c, d at offsets 0 to 3."""
    q = ch.queue(STREAM)
    ch.put(q, *"abcd")
    return q


def read(ch, stream, offset=None, prefetch=100, **more):
    arguments = {"x-stream-" + name.replace("_", "-"): value for name, value in more.items()}
    if offset is not None:
        arguments["x-stream-offset"] = offset
    return ch.consume(stream, prefetch=prefetch, arguments=arguments)


def test_reading_removes_nothing(ch, stream):
    for _ in range(2):
        got = read(ch, stream, "first").take(4)
        assert [(m.headers["x-stream-offset"], m.body) for m in got] == list(enumerate("abcd"))
        ch.basic_ack(got[-1].delivery_tag, multiple=True)


def test_numeric_offset(ch, stream):
    assert bodies(read(ch, stream, 2).only(2)) == ["c", "d"]


def test_next_is_the_default_and_every_reader_gets_each_message(ch, stream):
    readers = [read(ch, stream), read(ch, stream, "next"), read(ch, stream, 4)]
    ch.put(stream, "e")
    assert [reader.next().body for reader in readers] == ["e"] * 3


def test_last_starts_at_the_newest_batch(ch, stream):
    # Each of the four was confirmed before the next was sent, so the newest batch is "d" alone.
    assert bodies(read(ch, stream, "last").only(1)) == ["d"]


def test_timestamp_offset(ch, stream):
    boundary = int(time.time()) + 1  # AMQP timestamps are whole seconds
    ch.wait(lambda: time.time() > boundary + 0.05)
    ch.put(stream, "e")
    since = datetime.datetime.fromtimestamp(boundary, datetime.timezone.utc)
    assert read(ch, stream, since).next().body == "e"
    assert read(ch, stream, since - datetime.timedelta(hours=1)).next().body == "a"


def test_interval_offset(ch, stream):
    assert bodies(read(ch, stream, "1h").take(4)) == list("abcd")


def test_invalid_offset_is_refused(ch, stream):
    # 406 on the channel is the fitting answer; RabbitMQ 4.2.5 closes the connection with 541.
    with pytest.raises((pika.exceptions.ChannelClosedByBroker, pika.exceptions.ConnectionClosedByBroker)) as caught:
        read(ch, stream, "whenever")
    assert caught.value.reply_code in (406, 541)


def test_acks_open_the_prefetch_window(ch, stream):
    reader = read(ch, stream, "first", prefetch=2)
    assert bodies(reader.only(2)) == ["a", "b"]
    ch.basic_ack(2, multiple=True)
    assert bodies(reader.take(2)) == ["c", "d"]


def test_filters(ch):
    # A filter may let extra messages through, but must never hold back a match.
    q = ch.queue(STREAM)
    for body, value in [("jp1", "jp"), ("us1", "us"), ("plain", None), ("eu1", "eu"), ("jp2", "jp")]:
        ch.put(q, body, headers=value and {"x-stream-filter-value": value})

    def passed(**options):
        reader, got = read(ch, q, "first", **options), []
        while "jp2" not in got:
            got.append(reader.next().body)
        return got

    one = passed(filter="jp")
    assert one[0] == "jp1" and len(one) < 5
    assert {"jp1", "eu1"} <= set(passed(filter=["jp", "eu"]))
    assert {"jp1", "plain"} <= set(passed(filter="jp", match_unfiltered=True))


def test_properties_and_routing_survive_storage(ch):
    x = ch.exchange("topic")
    q = ch.bound(x, "#", arguments=STREAM)
    ch.publish(x, "a.b", content_type="text/plain", message_id="id", headers={"n": 1, "s": "値"})
    m = read(ch, q, "first").next()
    assert (m.exchange, m.routing_key, m.properties.content_type, m.properties.message_id) == (
        x, "a.b", "text/plain", "id",
    )
    assert (m.headers["n"], m.headers["s"]) == (1, "値")


def test_retention_arguments(broker, ch):
    ch.queue(STREAM | {"x-max-age": "7D", "x-max-length-bytes": 10**9, "x-stream-max-segment-size-bytes": 10**7})
    q = broker.name()
    with channel_error(406, f"PRECONDITION_FAILED - invalid arg 'x-max-age' for queue '{q}' {IN_VHOST}: ..."):
        ch.queue_declare(q, durable=True, arguments=STREAM | {"x-max-age": "7X"})
