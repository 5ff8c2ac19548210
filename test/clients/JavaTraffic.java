import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.GetResponse;
import com.rabbitmq.client.MessageProperties;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Carries real traffic through a broker with the Java client, and exits non-zero on a wrong result. */
public final class JavaTraffic {
    private static final int TIMEOUT_MS = 20_000;
    private static final BasicProperties PERSISTENT = MessageProperties.PERSISTENT_BASIC;
    private static final String REPLY_TO = "amq.rabbitmq.reply-to";

    private interface Scenario {
        void play(Channel channel, String queue) throws Exception;
    }

    private JavaTraffic() {}

    public static void main(String[] args) throws Exception {
        if (args.length != 1) {
            System.err.println("Usage: JavaTraffic AMQP_URL");
            System.exit(2);
        }
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(args[0]);
        // Alone among the clients, this one reads a bare trailing slash as the vhost "".
        if (factory.getVirtualHost().isEmpty()) {
            factory.setVirtualHost("/");
        }
        // Reconnecting would hide a connection that the broker dropped.
        factory.setAutomaticRecoveryEnabled(false);
        factory.setChannelRpcTimeout(TIMEOUT_MS);

        run(factory, "quorum hello world", JavaTraffic::quorumHelloWorld);
        run(factory, "confirms", JavaTraffic::confirms);
        run(factory, "topic routing", JavaTraffic::topicRouting);
        run(factory, "transaction", JavaTraffic::transaction);
        run(factory, "direct reply-to", JavaTraffic::directReplyTo);
        run(factory, "large body", JavaTraffic::largeBody);
    }

    private static void run(ConnectionFactory factory, String name, Scenario scenario) throws Exception {
        String queue = "java-" + UUID.randomUUID();
        try (Connection connection = factory.newConnection()) {
            scenario.play(connection.createChannel(), queue);
            connection.createChannel().queueDelete(queue);
        }
        System.out.println("java: " + name + " ok");
    }

    private static void quorumHelloWorld(Channel channel, String queue) throws Exception {
        channel.queueDeclare(queue, true, false, false, Map.of("x-queue-type", "quorum"));
        channel.basicPublish("", queue, null, bytes("Hello World!"));
        expect("greeting", text(next(consume(channel, queue, true)).getBody()), "Hello World!");
    }

    private static void confirms(Channel channel, String queue) throws Exception {
        int orders = 5_000;
        List<String> returned = new CopyOnWriteArrayList<>();
        channel.queueDeclare(queue, true, false, false, null);
        channel.addReturnListener(message -> returned.add(text(message.getBody())));
        channel.confirmSelect();
        for (int n = 0; n < orders; n++) {
            channel.basicPublish("", queue, true, PERSISTENT, bytes("order " + n));
        }
        channel.basicPublish("", queue + ".absent", true, null, bytes("stray"));
        channel.waitForConfirmsOrDie(TIMEOUT_MS);
        expect("returned", returned, List.of("stray"));

        channel.basicQos(100);
        BlockingQueue<Delivery> inbox = consume(channel, queue, false);
        for (int n = 0; n < orders; n++) {
            Delivery delivery = next(inbox);
            expect("order", text(delivery.getBody()), "order " + n);
            channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
        }
    }

    private static void topicRouting(Channel channel, String queue) throws Exception {
        channel.confirmSelect();
        channel.exchangeDeclare(queue, "topic", false, true, null);
        channel.queueDeclare(queue, true, false, false, null);
        channel.queueBind(queue, queue, "eu.*.paid");
        channel.queueBind(queue, queue, "#.refunded");
        for (String key : List.of("eu.fr.paid", "us.ny.paid", "eu.paid", "refunded", "eu.fr.refunded")) {
            channel.basicPublish(queue, key, null, bytes(key));
        }
        channel.waitForConfirmsOrDie(TIMEOUT_MS);
        expect("matching keys", drain(channel, queue), List.of("eu.fr.paid", "refunded", "eu.fr.refunded"));
    }

    private static void transaction(Channel channel, String queue) throws Exception {
        channel.queueDeclare(queue, true, false, false, null);
        channel.txSelect();
        channel.basicPublish("", queue, PERSISTENT, bytes("abandoned"));
        channel.txRollback();
        channel.basicPublish("", queue, PERSISTENT, bytes("debit"));
        channel.basicPublish("", queue, PERSISTENT, bytes("credit"));
        expect("before commit", drain(channel, queue), List.of());
        channel.txCommit();
        expect("after commit", drain(channel, queue), List.of("debit", "credit"));
    }

    private static void directReplyTo(Channel client, String queue) throws Exception {
        Channel server = client.getConnection().createChannel();
        server.queueDeclare(queue, true, false, false, null);
        BlockingQueue<Delivery> replies = consume(client, REPLY_TO, true);
        BasicProperties call = new BasicProperties.Builder().replyTo(REPLY_TO).correlationId("call-1").build();
        client.basicPublish("", queue, call, bytes("ping"));

        Delivery request = next(consume(server, queue, true));
        BasicProperties asked = request.getProperties();
        BasicProperties answer = new BasicProperties.Builder().correlationId(asked.getCorrelationId()).build();
        server.basicPublish("", asked.getReplyTo(), answer, bytes("re: " + text(request.getBody())));

        Delivery reply = next(replies);
        expect("correlation id", reply.getProperties().getCorrelationId(), "call-1");
        expect("reply", text(reply.getBody()), "re: ping");
    }

    private static void largeBody(Channel channel, String queue) throws Exception {
        byte[] body = new byte[8 << 20];
        new Random(1).nextBytes(body);
        channel.queueDeclare(queue, true, false, false, null);
        channel.basicPublish("", queue, PERSISTENT, body);
        expect("first differing octet", Arrays.mismatch(next(consume(channel, queue, true)).getBody(), body), -1);
    }

    private static BlockingQueue<Delivery> consume(Channel channel, String queue, boolean autoAck) throws IOException {
        BlockingQueue<Delivery> inbox = new LinkedBlockingQueue<>();
        channel.basicConsume(queue, autoAck, (tag, delivery) -> inbox.add(delivery), tag -> {});
        return inbox;
    }

    private static Delivery next(BlockingQueue<Delivery> inbox) throws InterruptedException {
        Delivery delivery = inbox.poll(TIMEOUT_MS, TimeUnit.MILLISECONDS);
        if (delivery == null) {
            throw new AssertionError("no delivery within " + TIMEOUT_MS + " ms");
        }
        return delivery;
    }

    /** Takes the messages that are ready now. */
    private static List<String> drain(Channel channel, String queue) throws IOException {
        List<String> bodies = new ArrayList<>();
        for (GetResponse got; (got = channel.basicGet(queue, true)) != null; ) {
            bodies.add(text(got.getBody()));
        }
        return bodies;
    }

    private static void expect(String what, Object got, Object want) {
        if (!got.equals(want)) {
            throw new AssertionError(what + ": got " + got + ", want " + want);
        }
    }

    private static byte[] bytes(String text) {
        return text.getBytes(UTF_8);
    }

    private static String text(byte[] bytes) {
        return new String(bytes, UTF_8);
    }
}
