// The application of ../topics/test_applications.py, written with kafkajs.
//
//   node application.js ADDRESS COMMAND ARGUMENT...
import kafkajs from "kafkajs";

const [address, command, ...operands] = process.argv.slice(2);
const { SCRAM_MECHANISM: mechanism, SCRAM_USER: username, SCRAM_PASSWORD: password } = process.env;
const kafka = new kafkajs.Kafka({
  brokers: [address],
  logLevel: kafkajs.logLevel.WARN, // lower levels go to standard output
  sasl: mechanism && { mechanism: mechanism.toLowerCase(), username, password },
});

/**
 * @param {string} [transactionalId]
 * @returns {Promise<import("kafkajs").Producer>}
 */
async function connectProducer(transactionalId) {
  const producer = kafka.producer(transactionalId && { transactionalId, idempotent: true, maxInFlightRequests: 1 });
  await producer.connect();
  return producer;
}

/**
 * Passes each record to handle, and returns after the last.
 * @param {string} topic
 * @param {string} groupId
 * @param {boolean} autoCommit
 * @param {(value: string, offset: number, partition: number) => Promise<unknown>} handle
 */
async function consume(topic, groupId, autoCommit, handle) {
  const consumer = kafka.consumer({ groupId, maxWaitTimeInMs: 100 }); // disconnect waits for a fetch to end
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await new Promise((resolve, reject) => {
    consumer.run({
      autoCommit,
      eachMessage: async ({ message, partition }) => {
        await handle(String(message.value), Number(message.offset), partition).catch(reject);
        if (String(message.value) === "end") {
          resolve();
        }
      },
    }).catch(reject);
  });
  await consumer.disconnect();
}

/** @type {Record<string, (...operands: string[]) => Promise<void>>} */
const commands = {
  async produce(topic, ...values) {
    const producer = await connectProducer();
    await producer.send({ topic, messages: values.map((value) => ({ value })) });
    await producer.disconnect();
  },

  async read(topic, group) {
    await consume(topic, group, true, async (value, offset) => console.log(`${offset} ${value}`));
  },

  async relay(source, group, target) {
    const producer = await connectProducer();
    await consume(source, group, true, (value) => producer.send({ topic: target, messages: [{ value: value.toUpperCase() }] }));
    await producer.disconnect();
  },

  async transact(source, group, target) {
    const producer = await connectProducer(group);
    await consume(source, group, false, async (value, offset, partition) => {
      const transaction = await producer.transaction();
      await transaction.send({ topic: target, messages: [{ value: value.toUpperCase() }] });
      await transaction.sendOffsets({ consumerGroupId: group, topics: [{ topic: source, partitions: [{ partition, offset: String(offset + 1) }] }] });
      await (value === "end" || value === "bad" ? transaction.abort() : transaction.commit());
    });
    await producer.disconnect();
  },

  async fence(topic) {
    const [zombie, successor] = [await connectProducer(topic), await connectProducer(topic)];
    const stale = await zombie.transaction();
    await stale.send({ topic, messages: [{ value: "zombie" }] });
    const fresh = await successor.transaction();
    await stale.commit().catch((error) => console.log(error.message));
    await fresh.send({ topic, messages: [{ value: "end" }] });
    await fresh.commit();
    await Promise.all([zombie.disconnect(), successor.disconnect()]);
  },
};

await commands[command](...operands);
