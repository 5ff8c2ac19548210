"""A topic as pika sees it."""

import itertools

from pika.adapters.blocking_connection import BlockingChannel
from pika.spec import BasicProperties

from records import TIMEOUT, Log, Record


def publish(channel: BlockingChannel, exchange: str, records: list[Record]) -> None:
    for r in records:
        properties = BasicProperties(headers={name: value.decode() for name, value in r.headers},
                                     timestamp=r.millis and r.millis // 1000)
        channel.basic_publish(exchange, r.key.decode(), r.value, properties, mandatory=True)


def replay(channel: BlockingChannel, topic: str, like: Log) -> Log:
    """Reads as many messages from the start of each partition as another log has there."""
    log: Log = {}
    channel.basic_qos(prefetch_count=1000)
    for partition in {partition for partition, _ in like}:
        deliveries = channel.consume(f"{topic}-{partition}", arguments={"x-stream-offset": "first"},
                                     inactivity_timeout=TIMEOUT)
        for method, properties, body in itertools.islice(deliveries, sum(p == partition for p, _ in like)):
            assert method, f"partition {partition} has too few messages"
            offset = properties.headers.pop("x-stream-offset")
            headers = tuple((name, value.encode()) for name, value in properties.headers.items())
            millis = properties.timestamp and 1000 * properties.timestamp
            log[partition, offset] = Record(method.routing_key.encode(), body, headers, millis)
            channel.basic_ack(method.delivery_tag)
        channel.cancel()
    return log
