"""Framing and the connection's life, over a bare socket."""

import struct
import time

import pytest
from pika import spec
from support import BODY, frame, header_frame, HEARTBEAT, METHOD, publish_frame, sized, table


def test_wrong_protocol_version_is_answered_with_ours(broker):
    wire = broker.socket()
    wire.write(b"AMQP\0\0\x09\x07")
    assert wire.stream.read(8) == b"AMQP\0\0\x09\x01"
    assert wire.read_frame() is None


def test_another_protocol_is_turned_away(broker):
    wire = broker.socket()
    wire.write(b"GET / HT")
    assert wire.stream.read(8)[:4] == b"AMQP"  # RabbitMQ names AMQP 1.0 here
    assert wire.read_frame() is None


def test_start_advertises_the_extensions(broker):
    start = broker.socket().greet()
    assert (start.version_major, start.version_minor) == (0, 9)
    assert {b"PLAIN", b"AMQPLAIN"} <= set(start.mechanisms.split())
    offered = {name for name, value in start.server_properties["capabilities"].items() if value is True}
    assert offered >= {
        "publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
        "connection.blocked",
        "consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
    }


def test_wrong_password(broker):
    wire = broker.socket()
    wire.log_in(password=broker.name("wrong"))
    wire.expect_close(403, "ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN...")


def test_unknown_vhost(broker):
    wire, vhost = broker.socket(), broker.name()
    wire.log_in()
    tune = wire.expect(spec.Connection.Tune)
    wire.send(spec.Connection.TuneOk(tune.channel_max, tune.frame_max, 0), 0)
    wire.send(spec.Connection.Open(vhost), 0)
    wire.expect_close(530, f"NOT_ALLOWED - vhost {vhost} not found")


def test_heartbeats_are_sent_and_a_silent_peer_is_dropped(broker):
    wire = broker.socket().open(heartbeat=1)
    start = time.monotonic()
    frames = list(iter(wire.read_frame, None))
    assert (HEARTBEAT, 0, b"") in frames
    assert 0.9 < time.monotonic() - start < 6


def test_bodies_are_cut_to_each_connections_frame_max(broker, ch, wire):
    q, body = ch.queue(), bytes(range(256)) * 1000
    narrow = broker.socket().open(frame_max=8192)
    narrow.call(spec.Basic.Consume(queue=q))
    wire.publish(q, body)
    got = narrow.expect(spec.Basic.Deliver)
    assert got.body == body
    assert max(map(len, got.pieces)) <= 8192 - 8


def test_frame_over_frame_max(broker):
    wire = broker.socket().open(frame_max=8192)
    wire.write(publish_frame(broker.name()) + header_frame(9000) + frame(BODY, 1, bytes(9000)))
    wire.expect_close(501, "FRAME_ERROR - ...")


def test_empty_body_has_no_body_frame(ch, wire):
    q = ch.queue()
    wire.call(spec.Basic.Consume(queue=q))
    wire.write(publish_frame(q) + header_frame(0))
    assert wire.expect(spec.Basic.Deliver).pieces == []
    wire.sync()  # a stray body frame would be read here


def test_unknown_method_ends_only_that_connection(ch, wire):
    wire.write(frame(METHOD, 1, struct.pack(">HH", 60, 999)))
    answer = wire.read_frame()  # RabbitMQ just hangs up; a connection.close first is as good
    assert answer is None or answer[2][:4] == struct.pack(">I", spec.Connection.Close.INDEX)
    assert ch.has_exchange("amq.direct")


def test_unknown_frame_type(wire):
    wire.write(frame(9, 1, b"?"))
    wire.expect_close(501, "FRAME_ERROR - ...")


def test_method_on_a_channel_that_is_not_open(wire):
    wire.send(spec.Basic.Qos(), channel=7)
    wire.expect_close(504, "CHANNEL_ERROR - expected 'channel.open'")


@pytest.mark.parametrize("frames", [
    header_frame(1),
    frame(BODY, 1, b"m"),
    publish_frame("k") + frame(BODY, 1, b"m"),
    publish_frame("k") + publish_frame("k"),
    publish_frame("k") + header_frame(2) + frame(BODY, 1, b"m") + publish_frame("k"),
], ids=["header-alone", "body-alone", "no-header", "no-content", "body-cut-short"])
def test_content_frames_out_of_order(wire, frames):
    wire.write(frames)
    wire.expect_close(505, "UNEXPECTED_FRAME - ...")


def test_immediate_flag_is_not_implemented(wire):
    wire.publish("k", immediate=True)
    wire.expect_close(540, "NOT_IMPLEMENTED - immediate=true")


FIELDS = {  # RabbitMQ's type octets, which differ from the specification's (s, l and x, for instance)
    "array": b"A" + sized(b"I\0\0\0\x01" + b"S" + sized(b"two") + b"V"),
    "boolean": b"t\x01",
    "bytes": b"x" + sized(b"\0\xff\xce"),
    "decimal": b"D\x02" + struct.pack(">I", 12345),
    "double": b"d" + struct.pack(">d", -2.5e300),
    "float": b"f" + struct.pack(">f", 1.5),
    "int16": b"s" + struct.pack(">h", -300),
    "int32": b"I" + struct.pack(">i", -70000),
    "int64": b"l" + struct.pack(">q", -(2**40)),
    "int8": b"b\xff",
    "string": b"S" + sized("うさぎ".encode()),
    "table": b"F" + table({"inner": b"F" + table({})}),
    "timestamp": b"T" + struct.pack(">Q", 1700000000),
    "uint16": b"u\xff\xff",
    "uint32": b"i\xff\xff\xff\xff",
    "uint8": b"B\xff",
    "void": b"V",
}


def test_every_field_type_arrives_as_it_was_sent(ch, wire):
    q, headers = ch.queue(), b"\x20\x00" + table(FIELDS)
    wire.call(spec.Basic.Consume(queue=q))
    wire.publish(q, properties=headers)
    assert wire.expect(spec.Basic.Deliver).properties == headers


def test_orderly_close(wire):
    wire.send(spec.Channel.Close(200, "done", 0, 0))
    assert wire.expect(spec.Channel.CloseOk).channel == 1
    wire.send(spec.Connection.Close(200, "done", 0, 0), 0)
    assert wire.expect(spec.Connection.CloseOk).channel == 0
