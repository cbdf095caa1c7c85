// Usage: node client.js SCENARIO ADDRESS HOST [AUTHORITY_PEM]. Prints "passed" if the scenario's assertions hold.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";

import { Client, Metadata, credentials, status } from "@grpc/grpc-js";

import { options, service } from "./service.js";

/** @typedef {keyof typeof service} Method */
/** @typedef {import("@grpc/grpc-js").CallOptions} CallOptions */
/** @typedef {import("@grpc/grpc-js").StatusObject} Status */

const [scenario, address, host, authority] = process.argv.slice(2);
const client = new Client(
  `ipv4:${address}`,
  authority ? credentials.createSsl(Buffer.from(authority)) : credentials.createInsecure(),
  {
    ...options,
    "grpc.default_authority": host,
    "grpc.ssl_target_name_override": host,
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,
  },
);

/** @param {Method} name */
function definition(name) {
  const { path, requestSerialize, responseDeserialize } = service[name];
  return /** @type {const} */ ([path, requestSerialize, responseDeserialize]);
}

/**
 * Waits for the end of a call. Its `headers` are absent if the response had only trailers.
 * @param {import("node:events").EventEmitter} call
 * @returns {Promise<Status & { headers?: Metadata }>}
 */
function outcome(call) {
  /** @type {Metadata | undefined} */
  let headers;
  call.on("metadata", (metadata) => (headers = metadata));
  // The status repeats the error.
  call.on("error", () => {});
  return new Promise((resolve) => call.on("status", (ended) => resolve({ ...ended, headers })));
}

/**
 * @param {Method} name
 * @param {string | Buffer} [request]
 * @param {CallOptions} [callOptions]
 */
async function unary(name, request = "", callOptions = {}) {
  const metadata = new Metadata();
  metadata.set("x-said", "hello");
  /** @type {Buffer | undefined} */
  let response;
  const call = client.makeUnaryRequest(...definition(name), Buffer.from(request), metadata, callOptions, (_, reply) => {
    response = reply;
  });
  return { ...(await outcome(call)), response };
}

/**
 * @param {Method} name
 * @param {string} [request]
 * @param {CallOptions} [callOptions]
 */
function serverStream(name, request = "", callOptions = {}) {
  const call = client.makeServerStreamRequest(...definition(name), Buffer.from(request), callOptions);
  return { call, ended: outcome(call) };
}

/** @param {Status} ended */
function assertOk(ended) {
  assert.equal(ended.code, status.OK, ended.details);
}

const words = Array.from({ length: 200 }, (_, place) => `word${place}`);

/** @type {Record<string, () => Promise<void>>} */
const scenarios = {
  async unary() {
    const ended = await unary("echo", "ping");
    assertOk(ended);
    assert.equal(String(ended.response), "ping");
    assert.deepEqual(ended.headers?.get("x-heard"), ["hello"]);
    assert.deepEqual(ended.metadata.get("x-length"), ["4"]);
  },

  async serverStreaming() {
    const { call, ended } = serverStream("split", words.join(" "));
    assert.deepEqual((await call.toArray()).map(String), words);
    assertOk(await ended);
  },

  async clientStreaming() {
    let joined = "";
    const call = client.makeClientStreamRequest(...definition("join"), (_, message) => (joined = String(message)));
    for (const word of words) call.write(Buffer.from(word));
    assertOk(await outcome(call.end()));
    assert.equal(joined, words.join(" "));
  },

  // Each side waits for the other, so this hangs if a proxy holds back a head or a message.
  async pingPong() {
    const call = client.makeBidiStreamRequest(...definition("chat"));
    const ended = outcome(call);
    await once(call, "metadata");
    for (const word of words) {
      call.write(Buffer.from(word));
      assert.equal(String(await once(call, "data")), `re: ${word}`);
    }
    call.end();
    assertOk(await ended);
  },

  async lateError() {
    const { call, ended } = serverStream("failLate");
    assert.equal(String(await once(call, "data")), "first");
    const { code, details, metadata } = await ended;
    assert.deepEqual([code, details], [status.FAILED_PRECONDITION, "100% sold out, café"]);
    assert.deepEqual(metadata.get("x-reason"), ["stock"]);
    assert.deepEqual(metadata.get("x-detail-bin"), [Buffer.from([0, 255])]);
  },

  async trailersOnly() {
    const { code, details, metadata, headers } = await unary("refuse");
    assert.deepEqual([code, details, headers], [status.PERMISSION_DENIED, "not you", undefined]);
    assert.deepEqual(metadata.get("x-reason"), ["banned"]);
  },

  // The connection stays open, so only the stream's reset can tell the server.
  async cancellation() {
    const { call, ended } = serverStream("hang");
    await once(call, "data");
    call.cancel();
    assert.equal((await ended).code, status.CANCELLED);
    assert.equal(String((await unary("awaitCancellation")).response), "cancelled");
  },

  async deadline() {
    const deadline = Date.now() + 3_600_000;
    const seen = Number(String((await unary("deadline", "", { deadline })).response));
    assert.ok(Math.abs(seen - deadline) < 60_000, `the server's deadline is ${seen}, not ${deadline}`);

    const { call, ended } = serverStream("hang", "", { deadline: Date.now() + 500 });
    call.resume();
    assert.equal((await ended).code, status.DEADLINE_EXCEEDED);
    assertOk(await unary("echo"));
  },

  async largeMessage() {
    const message = randomBytes(5 << 20);
    const ended = await unary("echo", message);
    assertOk(ended);
    assert.ok(ended.response?.equals(message), "the message came back changed");
  },

  async repeatedCall() {
    for (const count of ["1", "2", "3"]) assert.equal(String((await unary("count")).response), count);
  },
};

await scenarios[scenario]();
client.close();
console.log("passed");
