"""Runs an ordinary Celery app through a broker, and exits non-zero on a wrong result.

Usage: celery_app.py AMQP_URL

It starts a worker of its own, which imports this file for its tasks, and stops it at the end.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from celery import Celery, Task
from celery.result import AsyncResult
from kombu import Exchange, Queue

TIMEOUT = 60  # seconds to wait for the worker or a result
COUNTDOWN = 0.5

# The worker inherits the name, so that runs which share a broker do not share queues.
NAME = os.environ.setdefault("CELERY_APP_RUN", f"celery-{uuid.uuid4()}")
WORKER = f"{NAME}@localhost"
EXCHANGE = Exchange(NAME)
TASKS = Queue(NAME, EXCHANGE, NAME)
RANKED = Queue(f"{NAME}.ranked", EXCHANGE, "ranked", max_priority=9)

app = Celery("celery_app", backend="rpc://")
app.conf.update(task_queues=[TASKS, RANKED], task_default_queue=NAME)


@app.task(name="divide")
def divide(dividend: int, divisor: int) -> float:
    return dividend / divisor


@app.task(name="clock")
def clock() -> float:
    return time.time()


@app.task(name="flaky", bind=True, max_retries=2)
def flaky(task: Task, failures: int) -> int:
    if task.request.retries < failures:
        raise task.retry(exc=TimeoutError("the bank is busy"), countdown=0.1)
    return task.request.retries


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        sys.exit(f"celery: {what}: got {got!r:.200}, want {want!r:.200}")


def failure(result: AsyncResult) -> type:
    return type(result.get(TIMEOUT, propagate=False))


def results() -> None:
    halves = [divide.delay(n, 2) for n in range(50)]
    expect("halves", [half.get(TIMEOUT) for half in halves], [n / 2 for n in range(50)])
    expect("failure", failure(divide.delay(1, 0)), ZeroDivisionError)


def retries() -> None:
    expect("retries before success", flaky.delay(2).get(TIMEOUT), 2)
    expect("failure after the last retry", failure(flaky.delay(3)), TimeoutError)


def countdowns() -> None:
    due = time.time() + COUNTDOWN
    expect("ran when due", clock.apply_async(countdown=COUNTDOWN).get(TIMEOUT) >= due, True)


def priorities() -> None:
    # The backlog is whole before the worker turns to its queue, so the broker alone decides the order.
    with app.connection_for_write(transport_options={"confirm_publish": True}) as connection:
        sent = {
            level: clock.apply_async(queue=RANKED.name, priority=level, connection=connection)
            for level in (3, 0, 9, 1, 7, 5)
        }
    app.control.add_consumer(RANKED.name, destination=[WORKER])
    ran = {level: result.get(TIMEOUT) for level, result in sent.items()}
    expect("order of running", sorted(ran, key=ran.__getitem__), [9, 7, 5, 3, 1, 0])


def inspect_ping() -> None:
    ping = celery("inspect", "ping", "--json", "--destination", WORKER, "--timeout", str(TIMEOUT))
    answer = subprocess.run(ping, stdout=subprocess.PIPE, text=True, timeout=2 * TIMEOUT, check=True).stdout
    expect("answer", json.loads(answer), {WORKER: {"ok": "pong"}})


SCENARIOS: list[Callable[[], None]] = [results, retries, countdowns, priorities, inspect_ping]


def celery(*arguments: str) -> list[str]:
    here = Path(__file__).resolve()
    return [sys.executable, "-B", "-m", "celery", "--workdir", str(here.parent), "--app", here.stem, *arguments]


@contextmanager
def worker() -> Iterator[None]:
    """Runs a worker, and shows its log if anything fails meanwhile."""
    command = celery("worker", "--hostname", WORKER, "--queues", NAME, "--concurrency", "1", "--loglevel", "INFO")
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        try:
            yield
            process.terminate()
            expect("worker's exit status", process.wait(TIMEOUT), 0)
        except BaseException:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # the group has its pool too
                process.wait()
            log.seek(0)
            sys.stderr.write(log.read())
            raise


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.environ["CELERY_BROKER_URL"] = sys.argv[1]
    with app.connection_for_write() as connection:
        channel = connection.channel()
        try:
            with worker():
                for scenario in SCENARIOS:
                    scenario()
                    print(f"celery: {scenario.__name__} ok")
        finally:
            for entity in (TASKS, RANKED, EXCHANGE):
                entity(channel).delete()


if __name__ == "__main__":
    main()
