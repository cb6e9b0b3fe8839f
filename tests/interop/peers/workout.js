// The workout of kafkajs, which tests/workouts.rs describes.
const { readFileSync } = require("node:fs");
const { Kafka, logLevel } = require("kafkajs");

const [action, servers] = process.argv.slice(2);
const kafka = new Kafka({ brokers: servers.split(","), logLevel: logLevel.NOTHING });

async function using(client, work) {
  await client.connect();
  await work(client);
  await client.disconnect();
}

const actions = {
  create() {
    const topics = [["work", 4], ["ledger", 1]].map(([topic, numPartitions]) => ({ topic, numPartitions }));
    return using(kafka.admin(), (admin) => admin.createTopics({ topics }));
  },
  write() {
    const messages = readFileSync(0, "utf8").trim().split("\n").map((line) => ({ key: line, value: line }));
    return using(kafka.producer(), (producer) => producer.send({ topic: "work", messages }));
  },
  async member() {
    const consumer = kafka.consumer({ groupId: "team", maxWaitTimeInMs: 200 });
    await consumer.connect();
    await consumer.subscribe({ topic: "work", fromBeginning: true });
    await consumer.run({ eachMessage: async ({ message }) => console.log(message.value.toString()) });
  },
  async finish() {
    await using(kafka.admin(), (admin) => admin.deleteTopics({ topics: ["work"] }));
    await using(kafka.producer({ transactionalId: "x", idempotent: true, maxInFlightRequests: 1 }), async (producer) => {
      for (const [value, end] of [["no", "abort"], ["yes", "commit"]]) {
        const transaction = await producer.transaction();
        await transaction.send({ topic: "ledger", messages: [{ value }] });
        await transaction[end]();
      }
    });
  },
};

actions[action]();
