// A schedd client made from the proto files alone: no generated code, and no
// library of schedd's. Three builds ask for two slots, and the one that has to
// wait learns of its place from a watch.
//
//   npm ci && node client.js 127.0.0.1:7070 ../../proto

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const [address, protoDir] = process.argv.slice(2);
if (!protoDir) {
  console.error("usage: node client.js HOST:PORT PROTO_DIR");
  process.exit(2);
}

// Revisions are 64 bits wide, which is more than a JavaScript number holds.
const protos = protoLoader.loadSync("schedd/v1/scheduler.proto", { includeDirs: [protoDir], longs: String });
const { SchedulerService } = grpc.loadPackageDefinition(protos).schedd.v1;
// With TLS, use grpc.credentials.createSsl with the contents of ca.crt, your key and your certificate, in that order.
const scheduler = new SchedulerService(address, grpc.credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });

// Repeats a write through elections and overload. Every attempt has the same
// request id, so the cluster runs it only once.
async function write(method, fields) {
  const call = promisify(scheduler[method].bind(scheduler));
  const request = { ...fields, requestId: randomUUID() };
  const deadline = Date.now() + 60_000;
  for (;;) {
    try {
      return await call(request, { deadline });
    } catch (error) {
      if (![grpc.status.UNAVAILABLE, grpc.status.RESOURCE_EXHAUSTED].includes(error.code)) throw error;
      await sleep(200);
    }
  }
}

// Returns the node of a pod that was still waiting at a revision.
async function nodeOf(name, afterRevision) {
  const watch = scheduler.watch({ afterRevision, selector: `.name=${name}` }, { deadline: Date.now() + 60_000 });
  try {
    for await (const { events = [] } of watch) {
      const placed = events.find((event) => !event.removed && event.pod?.status.node);
      if (placed) return placed.pod.status.node;
    }
    throw new Error(`the watch ended before ${name} was placed`);
  } finally {
    watch.cancel();
  }
}

await write("apply", { nodes: ["n1", "n2"].map((name) => ({ name, capacity: { slots: "1" } })) });

const builds = ["build-1", "build-2", "build-3"].map((name) => ({ name, spec: { requests: { slots: "1" } } }));
const { pods, revision } = await write("place", { pods: builds });
for (const { name, status } of pods) {
  console.log(status.node ? `${name} goes to ${status.node}` : `${name} waits: ${status.reason}`);
}

await write("release", { pods: [{ name: "build-2" }] });
console.log("build-2 is released");
console.log(`build-3 goes to ${await nodeOf("build-3", revision)}`);

await write("place", { pods: [{ name: "bad name" }] }).catch((error) => {
  console.log(`a bad name is refused: ${grpc.status[error.code]}`);
});
scheduler.close();
