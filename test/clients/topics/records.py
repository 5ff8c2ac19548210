"""What the tests send and receive, whichever the client."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from kafka.partitioner.default import murmur2

PARTITIONS = 4
TIMEOUT = 20  # seconds to wait for anything


@dataclass(frozen=True)
class Record:
    key: bytes
    value: bytes
    headers: tuple[tuple[str, bytes], ...] = ()
    millis: int | None = field(default=None, compare=False)


# Records by their partition and offset.
Log = dict[tuple[int, int], Record]
Placed = tuple[tuple[int, int], Record]


def orders(numbers: Iterable[int], headers: bool = True) -> list[Record]:
    """Gives records that compress well, with keys of every length modulo 4, which the hash treats apart."""
    return [
        Record(f"client-{'é' * (n % 3)}{n % 23}".encode(), f"order {n} {'paid ' * 40}".encode(),
               (("origin", b"shop"), ("unit", "€".encode())) if headers else ())
        for n in numbers
    ]


def log_of(records: Iterable[Record]) -> Log:
    """Puts records where Kafka's Java client would, in a new topic."""
    log: Log = {}
    ends = [0] * PARTITIONS
    for record in records:
        partition = (murmur2(record.key) & 0x7FFFFFFF) % PARTITIONS
        log[partition, ends[partition]] = record
        ends[partition] += 1
    return log


def once_each(received: list[Placed]) -> Log:
    log = dict(received)
    assert len(log) == len(received), "an offset came twice"
    return log


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.01)
