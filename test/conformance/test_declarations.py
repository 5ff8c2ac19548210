"""Declaring, binding and deleting, and the reply code and text of each refusal."""

import pytest
from pika import spec
from support import channel_error, eventually, IN_VHOST, USER

STANDARD_EXCHANGES = {
    "amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers",
    "amq.match": "headers",
}


def test_standard_exchanges_exist(ch):
    for name, kind in STANDARD_EXCHANGES.items():
        assert ch.has_exchange(name)
        ch.exchange_declare(name, kind, durable=True)  # refused if the type differed


def test_server_names_a_queue(ch):
    first, second = (ch.queue_declare("", exclusive=True).method.queue for _ in range(2))
    assert first.startswith("amq.gen-") and first != second
    ch.put(first, "m")
    assert ch.drain(first) == ["m"]


def test_redeclare_reports_ready_messages_and_consumers(ch):
    q = ch.queue()
    ch.put(q, "a", "b", "c")
    ch.consume(q, prefetch=1).next()
    ok = ch.queue_declare(q, durable=True).method
    assert (ok.queue, ok.message_count, ok.consumer_count) == (q, 2, 1)


def test_missing_queue(broker, ch):
    q = broker.name()
    for use in (
        lambda c: c.queue_declare(q, passive=True),
        lambda c: c.queue_bind(q, "amq.direct", "k"),
        lambda c: c.queue_purge(q),
        lambda c: c.get(q),
        lambda c: c.consume(q),
    ):
        with channel_error(404, f"NOT_FOUND - no queue '{q}' {IN_VHOST}"):
            use(ch.sibling())


def test_missing_exchange(broker, ch):
    x, q = broker.name(), ch.queue()
    for use in (
        lambda c: c.exchange_declare(x, passive=True),
        lambda c: c.queue_bind(q, x, "k"),
        lambda c: c.exchange_bind("amq.direct", x),
        lambda c: c.exchange_bind(x, "amq.direct"),
        lambda c: c.publish(x, "k"),
    ):
        with channel_error(404, f"NOT_FOUND - no exchange '{x}' {IN_VHOST}"):
            use(ch.sibling())


@pytest.mark.parametrize("change, name, detail", [
    (dict(durable=False), "durable", "received 'false' but current is 'true'"),
    (dict(auto_delete=True), "auto_delete", "received 'true' but current is 'false'"),
    (dict(arguments={"x-message-ttl": 2000}), "x-message-ttl", "received '2000' but current is '1000'"),
    (dict(arguments={}), "x-message-ttl", "received none but current is the value '1000' of type 'signedint'"),
], ids=["durable", "auto-delete", "other-value", "left-out"])
def test_queue_redeclared_differently(ch, change, name, detail):
    same = dict(durable=True, arguments={"x-message-ttl": 1000})
    q = ch.queue(**same)
    with channel_error(406, f"PRECONDITION_FAILED - inequivalent arg '{name}' for queue '{q}' {IN_VHOST}: {detail}"):
        ch.queue_declare(q, **same | change)


@pytest.mark.parametrize("change, name, detail", [
    (dict(exchange_type="topic"), "type", "received 'topic' but current is 'direct'"),
    (dict(durable=False), "durable", "received 'false' but current is 'true'"),
    (dict(internal=True), "internal", "received 'true' but current is 'false'"),
], ids=["type", "durable", "internal"])
def test_exchange_redeclared_differently(ch, change, name, detail):
    x = ch.exchange("direct")
    with channel_error(406, f"PRECONDITION_FAILED - inequivalent arg '{name}' for exchange '{x}' {IN_VHOST}: {detail}"):
        ch.exchange_declare(x, **dict(exchange_type="direct", durable=True) | change)


def test_amq_prefix_is_reserved(broker, ch):
    name = broker.name("amq.mine")
    with channel_error(403, f"ACCESS_REFUSED - queue name '{name}' contains reserved prefix 'amq.*'"):
        ch.sibling().queue_declare(name, durable=True)
    with channel_error(403, f"ACCESS_REFUSED - exchange name '{name}' contains reserved prefix 'amq.*'"):
        ch.sibling().exchange_declare(name)
    with channel_error(403, f"ACCESS_REFUSED - deletion of system exchange 'amq.direct' {IN_VHOST} not allowed"):
        ch.sibling().exchange_delete("amq.direct")


def test_default_exchange_cannot_be_changed(ch):
    q = ch.queue()
    for use in (
        lambda c: c.exchange_declare("", durable=True),
        lambda c: c.exchange_delete(""),
        lambda c: c.queue_bind(q, "", "k"),
        lambda c: c.queue_unbind(q, "", q),
    ):
        with channel_error(403, "ACCESS_REFUSED - operation not permitted on the default exchange"):
            use(ch.sibling())


def test_unknown_exchange_type(ch):
    with channel_error(406, "PRECONDITION_FAILED - unknown exchange type 'nonesuch'"):
        ch.exchange("nonesuch")


def test_invalid_queue_arguments(broker, ch):
    for name, value in [
        ("x-message-ttl", -1), ("x-message-ttl", "1000"), ("x-expires", 0), ("x-max-length", -1),
        ("x-max-priority", 256), ("x-overflow", "nonesuch"), ("x-queue-type", "nonesuch"),
        ("x-dead-letter-routing-key", "but no exchange"),
    ]:
        q = broker.name()
        with channel_error(406, f"PRECONDITION_FAILED - invalid arg '{name}' for queue '{q}' {IN_VHOST}: ..."):
            ch.sibling().queue_declare(q, durable=True, arguments={name: value})
        assert not ch.has_queue(q)


def test_invalid_x_match(ch):
    with channel_error(406, "PRECONDITION_FAILED - Invalid x-match field value ..."):
        ch.bound(ch.exchange("headers"), match={"x-match": "most"})


def test_deleting_what_is_absent_succeeds(broker, ch):
    ch.exchange_delete(broker.name())
    ch.queue_unbind(ch.queue(), "amq.direct", "never bound")
    assert ch.queue_delete(broker.name()).method.message_count == 0


def test_purge_and_delete_count_messages(ch):
    q = ch.queue()
    ch.put(q, "a", "b", "c")
    assert ch.queue_purge(q).method.message_count == 3
    ch.put(q, "d")
    assert ch.queue_delete(q).method.message_count == 1
    assert not ch.has_queue(q)


def test_conditional_deletes(ch):
    x = ch.exchange("direct")
    q = ch.bound(x, "k")
    ch.put(q, "m")
    with channel_error(406, f"PRECONDITION_FAILED - queue '{q}' {IN_VHOST} not empty"):
        ch.sibling().queue_delete(q, if_empty=True)
    ch.consume(q)
    with channel_error(406, f"PRECONDITION_FAILED - queue '{q}' {IN_VHOST} in use"):
        ch.sibling().queue_delete(q, if_unused=True)
    with channel_error(406, f"PRECONDITION_FAILED - exchange '{x}' {IN_VHOST} in use"):
        ch.sibling().exchange_delete(x, if_unused=True)


def test_exclusive_queue_belongs_to_its_connection(broker, ch):
    q, stranger = ch.queue(exclusive=True), broker.channel()
    for use in (
        lambda c: c.queue_declare(q, passive=True),
        lambda c: c.queue_bind(q, "amq.direct", "k"),
        lambda c: c.get(q),
        lambda c: c.consume(q),
        lambda c: c.queue_delete(q),
    ):
        with channel_error(405,
                           f"RESOURCE_LOCKED - cannot obtain exclusive access to locked queue '{q}' {IN_VHOST}..."):
            use(stranger.sibling())
    stranger.put(q, "anyone may publish")
    assert ch.sibling().drain(q) == ["anyone may publish"]


def test_exclusive_queue_outlives_its_channel_but_not_its_connection(broker, ch):
    owner = broker.channel()
    q = owner.queue(exclusive=True, durable=False)
    owner.close()
    assert ch.has_queue(q)
    owner.connection.close()
    eventually(lambda: ch.has_queue(q), False)


def test_auto_delete_exchange_goes_with_its_last_binding(ch):
    x = ch.exchange("direct", auto_delete=True)
    q = ch.bound(x, "a")
    ch.queue_bind(q, x, "b")
    ch.queue_unbind(q, x, "a")
    assert ch.has_exchange(x)
    ch.queue_unbind(q, x, "b")
    eventually(lambda: ch.has_exchange(x), False)


def test_user_id_must_be_the_publishers(ch):
    q = ch.queue()
    ch.put(q, "m", user_id=USER)
    assert ch.get(q).properties.user_id == USER
    with channel_error(406,
                       f"PRECONDITION_FAILED - user_id property set to 'other' but authenticated user was '{USER}'"):
        ch.put(q, "m", user_id="other")


def test_channel_error_names_the_method_and_frees_the_number(broker, wire):
    wire.send(spec.Queue.Declare(queue=broker.name(), passive=True))
    close = wire.expect_close(404, scope=spec.Channel)
    assert (close.channel, close.class_id, close.method_id) == (1, 50, 10)
    wire.send(spec.Channel.CloseOk())
    wire.call(spec.Channel.Open())


def test_nowait_methods_get_no_reply(broker, wire):
    q, x = broker.name(), broker.name()
    wire.send(spec.Exchange.Declare(exchange=x, type="fanout", auto_delete=True, nowait=True))
    wire.send(spec.Queue.Declare(queue=q, exclusive=True, nowait=True))
    wire.send(spec.Queue.Bind(queue=q, exchange=x, nowait=True))
    wire.send(spec.Basic.Consume(queue=q, consumer_tag="c", nowait=True))
    wire.publish("", b"m", x)
    assert wire.expect(spec.Basic.Deliver).body == b"m"
