// A node-resque worker for the soak test. Usage: node worker.js REDIS_PORT HOSTNAME
const { Worker } = require("node-resque");

const [port, hostname] = process.argv.slice(2);
const worker = new Worker(
  {
    connection: { host: "127.0.0.1", port: Number(port) },
    name: `${hostname}:${process.pid}`,
    queues: ["default"],
    timeout: 200,
  },
  {
    SlowJob: async (number) => {
      await new Promise((resolve) => setTimeout(resolve, 150));
      await worker.connection.redis.hincrby("finished", number, 1);
    },
  },
);
worker.connect().then(() => worker.start());
