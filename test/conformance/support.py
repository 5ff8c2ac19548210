"""Fixtures and two small clients: Channel (pika with shorthands) and Wire (a bare socket)."""

import contextlib
import os
import signal
import socket
import struct
import time
import uuid
from urllib.parse import unquote, urlsplit

import pika
import pytest
from pika import spec

URL = urlsplit(os.environ.get("AMQP_URL", ""))
USER, PASSWORD = unquote(URL.username or "guest"), unquote(URL.password or "guest")
VHOST = unquote(URL.path[1:]) or "/"
IN_VHOST = f"in vhost '{VHOST}'"

DEADLINE = 5  # seconds to wait for something that must happen
QUIET = 0.08  # seconds to watch for something that must not
CASE_LIMIT = 15  # seconds before a case counts as hung

QUORUM = {"x-queue-type": "quorum"}
STREAM = {"x-queue-type": "stream"}
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8


def pytest_configure(config):
    if URL.scheme != "amqp" or not URL.hostname or not URL.port:
        raise pytest.UsageError("set AMQP_URL to the broker under test: amqp://USER:PASSWORD@HOST:PORT/[VHOST]")


def eventually(read, expected):
    """Polls read() until it gives the expected value."""
    end = time.monotonic() + DEADLINE
    while (actual := read()) != expected and time.monotonic() < end:
        time.sleep(0.01)
    assert actual == expected


def check_close(close, code, text):
    """A text that ends in '...' is a prefix; any other is exact; None is not checked."""
    assert close.reply_code == code, close.reply_text
    if text and text.endswith("..."):
        assert close.reply_text.startswith(text[:-3])
    elif text:
        assert close.reply_text == text


@contextlib.contextmanager
def channel_error(code, text=None):
    with pytest.raises(pika.exceptions.ChannelClosedByBroker) as caught:
        yield
    check_close(caught.value, code, text)


@contextlib.contextmanager
def connection_error(code, text=None):
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker) as caught:
        yield
    check_close(caught.value, code, text)


def bodies(messages):
    return [m.body for m in messages]


def dead_letter_to(queue):
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}


class Message:
    """A delivery. Fields of its method (delivery_tag, redelivered, routing_key...) are attributes."""

    def __init__(self, method, properties, body):
        vars(self).update(vars(method))
        self.properties, self.headers, self.body = properties, properties.headers or {}, body.decode()

    def __repr__(self):
        return f"<{self.body[:40]!r} tag={self.delivery_tag}>"


class Consumer:
    def __init__(self, channel, queue, **options):
        self.channel, self.inbox = channel, []
        self.tag = channel.basic_consume(queue, lambda _, *delivery: self.inbox.append(Message(*delivery)), **options)

    def take(self, count):
        """The next count deliveries."""
        self.channel.wait(lambda: len(self.inbox) >= count)
        assert len(self.inbox) >= count, f"wanted {count} deliveries, got {self.inbox}"
        taken, self.inbox[:count] = self.inbox[:count], []
        return taken

    def next(self):
        return self.take(1)[0]

    def rest(self):
        """Whatever else arrives in a short while: how a case shows that nothing more comes."""
        self.channel.connection.sleep(QUIET)
        return self.take(len(self.inbox))

    def only(self, count):
        """The next count deliveries, with none behind them."""
        taken = self.take(count)
        assert self.rest() == []
        return taken

    def cancel(self):
        self.channel.basic_cancel(self.tag)


class Channel:
    """A pika BlockingChannel with shorthands. In confirm mode a publish has been routed when it returns."""

    def __init__(self, broker, connection, confirm):
        self.broker, self.pika = broker, connection.channel()
        if confirm:
            self.pika.confirm_delivery()

    def __getattr__(self, name):
        return getattr(self.pika, name)

    def sibling(self, confirm=True):
        """Another channel on the same connection."""
        return Channel(self.broker, self.connection, confirm)

    def queue(self, arguments=None, label="q", durable=True, **flags):
        name = self.broker.name(label)
        self.queue_declare(name, durable=durable, arguments=arguments, **flags)
        if not flags.get("exclusive"):
            self.broker.queues.append(name)
        return name

    def exchange(self, kind, arguments=None, label="x", durable=True, **flags):
        name = self.broker.name(label)
        self.exchange_declare(name, kind, durable=durable, arguments=arguments, **flags)
        self.broker.exchanges.append(name)
        return name

    def bound(self, exchange, key="", match=None, arguments=None, label="q"):
        """A new queue, bound to exchange; match holds the binding's arguments."""
        queue = self.queue(arguments, label)
        self.queue_bind(queue, exchange, key, match)
        return queue

    def publish(self, exchange, key, body="m", mandatory=False, **properties):
        self.basic_publish(exchange, key, body, pika.BasicProperties(**properties), mandatory)

    def put(self, queue, *texts, **properties):
        for text in texts:
            self.publish("", queue, text, **properties)

    def get(self, queue, auto_ack=False):
        delivery = self.basic_get(queue, auto_ack)
        return Message(*delivery) if delivery[0] else None

    def take(self, queue, count):
        """Polls with basic.get until it holds count unacknowledged messages."""
        taken = []

        def more():
            while len(taken) < count and (message := self.get(queue)):
                taken.append(message)
            return len(taken)

        eventually(more, count)
        return taken

    def next(self, queue):
        return self.take(queue, 1)[0]

    def drain(self, queue):
        """Removes the messages that are ready now and returns their bodies."""
        return bodies(iter(lambda: self.get(queue, auto_ack=True), None))

    def depth(self, queue):
        return self.queue_declare(queue, passive=True).method.message_count

    def consumers(self, queue):
        return self.queue_declare(queue, passive=True).method.consumer_count

    def consume(self, queue, prefetch=None, **options):
        if prefetch is not None:
            self.basic_qos(prefetch_count=prefetch)
        return Consumer(self, queue, **options)

    def sync(self):
        """One round trip, so that an error caused by an earlier one-way method surfaces."""
        self.exchange_declare("amq.direct", passive=True)

    def wait(self, done):
        end = time.monotonic() + DEADLINE
        while not done() and time.monotonic() < end:
            self.connection.process_data_events(0.01)

    def has_queue(self, name):
        return self._finds(lambda probe: probe.queue_declare(name, passive=True))

    def has_exchange(self, name):
        return self._finds(lambda probe: probe.exchange_declare(name, passive=True))

    def _finds(self, declare):
        probe = self.connection.channel()
        try:
            declare(probe)
        except pika.exceptions.ChannelClosedByBroker as error:
            assert error.reply_code in (404, 405)
            return error.reply_code == 405  # there, but owned by another connection
        probe.close()
        return True


def frame(kind, channel, payload, end=b"\xce"):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + end


def method_frame(method, channel=1):
    return frame(METHOD, channel, struct.pack(">I", method.INDEX) + b"".join(method.encode()))


def header_frame(size, properties=b"\0\0", channel=1):
    return frame(HEADER, channel, struct.pack(">HHQ", 60, 0, size) + properties)


def publish_frame(key, exchange="", channel=1, **flags):
    return method_frame(spec.Basic.Publish(exchange=exchange, routing_key=key, **flags), channel)


def sized(data):
    return struct.pack(">I", len(data)) + data


def table(fields):
    """Encodes {name: type octet + value octets} as a field table."""
    return sized(b"".join(bytes([len(name)]) + name.encode() + value for name, value in fields.items()))


class Wire:
    """AMQP frame by frame, for what a client library hides or refuses to send."""

    def __init__(self):
        self.socket = socket.create_connection((URL.hostname, URL.port), DEADLINE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.write = self.socket.sendall

    def greet(self):
        self.write(b"AMQP\0\0\x09\x01")
        return self.expect(spec.Connection.Start)

    def log_in(self, password=PASSWORD, capabilities=("consumer_cancel_notify", "authentication_failure_close")):
        self.greet()
        client = {"capabilities": dict.fromkeys(capabilities, True)}
        self.send(spec.Connection.StartOk(client, "PLAIN", f"\0{USER}\0{password}", "en_US"), 0)

    def open(self, heartbeat=0, frame_max=None, **login):
        """The whole handshake, then channel 1."""
        self.log_in(**login)
        tune = self.expect(spec.Connection.Tune)
        self.frame_max = frame_max or tune.frame_max or 131072
        self.send(spec.Connection.TuneOk(tune.channel_max, self.frame_max, heartbeat), 0)
        self.call(spec.Connection.Open(VHOST), 0)
        self.call(spec.Channel.Open())
        return self

    def send(self, method, channel=1):
        self.write(method_frame(method, channel))

    def call(self, method, channel=1):
        """Sends a method; the very next one to arrive must be its -ok."""
        self.send(method, channel)
        reply = self.read()
        assert (reply.NAME, reply.channel) == (method.NAME + "Ok", channel), reply
        return reply

    def sync(self, channel=1):
        self.call(spec.Exchange.Declare(exchange="amq.direct", type="direct", passive=True), channel)

    def publish(self, key, body=b"m", exchange="", properties=b"\0\0", channel=1, **flags):
        step = self.frame_max - 8
        pieces = [frame(BODY, channel, body[at:at + step]) for at in range(0, len(body), step)]
        start = publish_frame(key, exchange, channel, **flags) + header_frame(len(body), properties, channel)
        self.write(start + b"".join(pieces))

    def read_frame(self):
        """(type, channel, payload), or None once the broker has hung up."""
        try:
            head = self.stream.read(7)
        except ConnectionResetError:
            return None
        if not head:
            return None
        kind, channel, size = struct.unpack(">BHI", head)
        rest = self.stream.read(size + 1)
        assert rest[size:] == b"\xce"
        return kind, channel, rest[:size]

    def _read(self, wanted):
        while (got := self.read_frame()) and got[0] == HEARTBEAT:
            pass
        assert got, "the broker hung up"
        assert got[0] == wanted
        return got[1:]

    def read(self):
        """The next method. One with content also has .properties (octets), .pieces (body frames) and .body."""
        channel, payload = self._read(METHOD)
        method = spec.methods[int.from_bytes(payload[:4], "big")]()
        method.decode(payload, 4)
        method.channel = channel
        if spec.has_content(method.INDEX):
            header = self._read(HEADER)[1]
            method.properties, method.pieces = header[12:], []
            while sum(map(len, method.pieces)) < int.from_bytes(header[4:12], "big"):
                method.pieces.append(self._read(BODY)[1])
            method.body = b"".join(method.pieces)
        return method

    def expect(self, kind):
        method = self.read()
        assert method.NAME == kind.NAME, method
        return method

    def expect_close(self, code, text=None, scope=spec.Connection):
        close = self.expect(scope.Close)
        check_close(close, code, text)
        return close

    def confirms(self, count):
        """Reads until publishes 1..count are settled, each exactly once: {number: 'Ack' or 'Nack'}."""
        settled = {}
        while len(settled) < count:
            method = self.read()
            assert method.NAME in ("Basic.Ack", "Basic.Nack"), method
            assert 1 <= method.delivery_tag <= count and method.delivery_tag not in settled
            for number in range(1 if method.multiple else method.delivery_tag, method.delivery_tag + 1):
                settled.setdefault(number, method.NAME[6:])
        return settled

    def close(self):
        """Drops the socket with no AMQP goodbye."""
        self.stream.close()
        self.socket.close()


class Broker:
    """Opens connections and hands out unique names; close() removes what a case made."""

    def __init__(self):
        self.connections, self.queues, self.exchanges = [], [], []

    def name(self, label="n"):
        return f"{label}-{uuid.uuid4().hex[:12]}"

    def channel(self, confirm=True):
        """A channel on a new connection."""
        login = pika.PlainCredentials(USER, PASSWORD)
        connection = pika.BlockingConnection(pika.ConnectionParameters(URL.hostname, URL.port, VHOST, login))
        self.connections.append(connection)
        return Channel(self, connection, confirm)

    def socket(self):
        """A Wire that has sent nothing yet."""
        self.connections.append(Wire())
        return self.connections[-1]

    def close(self):
        self._disconnect()
        if self.queues or self.exchanges:
            with contextlib.suppress(Exception):
                janitor = self.channel(confirm=False)
                for name in self.queues:
                    janitor.queue_delete(name)
                for name in self.exchanges:
                    janitor.exchange_delete(name)
            self._disconnect()

    def _disconnect(self):
        while self.connections:
            with contextlib.suppress(Exception):
                self.connections.pop().close()


@contextlib.contextmanager
def limited(seconds):
    def hung(*_):
        raise TimeoutError(f"no answer within {seconds} s")

    signal.signal(signal.SIGALRM, hung)
    signal.setitimer(signal.ITIMER_REAL, seconds, 2)  # fires again, in case the clean-up hangs too
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture
def time_limit():
    with limited(CASE_LIMIT):
        yield


@pytest.fixture
def broker(time_limit):
    with contextlib.closing(Broker()) as opened:
        yield opened


@pytest.fixture
def ch(broker):
    """A channel in confirm mode."""
    return broker.channel()


@pytest.fixture
def wire(broker):
    """A bare connection with channel 1 open."""
    return broker.socket().open()
