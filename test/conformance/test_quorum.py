"""Queues declared with x-queue-type quorum, as one client sees them."""

from support import bodies, channel_error, dead_letter_to, eventually, IN_VHOST, QUORUM


def test_publish_consume_ack(ch):
    q, worker = ch.queue(QUORUM), ch.sibling()
    ch.put(q, *"abc")
    consumer = worker.consume(q, prefetch=2)
    assert bodies(consumer.only(2)) == ["a", "b"]
    worker.basic_ack(2, multiple=True)
    assert consumer.next().body == "c"
    worker.close()
    eventually(lambda: ch.drain(q), ["c"])


def test_type_is_part_of_a_queues_identity(ch):
    q = ch.queue(QUORUM)
    ch.queue_declare(q, durable=True, arguments=QUORUM)
    detail = "received 'classic' but current is 'quorum'"
    with channel_error(406,
                       f"PRECONDITION_FAILED - inequivalent arg 'x-queue-type' for queue '{q}' {IN_VHOST}: {detail}"):
        ch.queue_declare(q, durable=True, arguments={"x-queue-type": "classic"})


def test_classic_is_the_default_type(ch):
    q = ch.queue()
    assert ch.queue_declare(q, durable=True, arguments={"x-queue-type": "classic"}).method.queue == q


def test_must_be_durable_and_shared(broker, ch):
    for flags, name in [
        (dict(durable=False), "non-durable"),
        (dict(durable=True, exclusive=True), "exclusive-owner"),
        (dict(durable=True, auto_delete=True), "auto-delete"),
    ]:
        q = broker.name()
        with channel_error(406, f"PRECONDITION_FAILED - invalid property '{name}' for queue '{q}' {IN_VHOST}"):
            ch.sibling().queue_declare(q, arguments=QUORUM, **flags)


def test_delivery_count_is_the_number_of_earlier_deliveries(ch):
    q = ch.queue(QUORUM)
    ch.put(q, "m")
    consumer, seen = ch.consume(q), []
    for _ in range(3):
        m = consumer.next()
        seen.append((m.redelivered, m.headers.get("x-delivery-count")))
        ch.basic_reject(m.delivery_tag, requeue=True)
    assert seen == [(False, None), (True, 1), (True, 2)]


def deliveries_before_death(ch, arguments):
    dead = ch.queue()
    q = ch.queue(QUORUM | arguments | dead_letter_to(dead))
    tags = []
    ch.basic_consume(q, lambda _, m, *__: (tags.append(m.delivery_tag), ch.basic_reject(m.delivery_tag, requeue=True)))
    corpses = ch.consume(dead)
    ch.put(q, "poison")
    death = corpses.next().headers["x-death"][0]
    assert (death["queue"], death["reason"]) == (q, "delivery_limit")
    return len(tags)


def test_delivery_limit_allows_that_many_redeliveries(ch):
    assert deliveries_before_death(ch, {"x-delivery-limit": 2}) == 3


def test_delivery_limit_is_twenty_by_default(ch):
    assert deliveries_before_death(ch, {}) == 21


def test_ttl_and_rejection_dead_letter(ch):
    dead = ch.queue()
    q = ch.queue(QUORUM | dead_letter_to(dead))
    ch.put(q, "rejected")
    ch.basic_reject(ch.next(q).delivery_tag, requeue=False)
    ch.put(q, "expired", expiration="20")
    assert {m.body: m.headers["x-first-death-reason"] for m in ch.take(dead, 2)} == {
        "rejected": "rejected", "expired": "expired",
    }
