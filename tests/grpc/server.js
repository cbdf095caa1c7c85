// Usage: node server.js ADDRESS [CERTIFICATE_PEM KEY_PEM]. Serves until it is killed.
import { EventEmitter, once } from "node:events";

import { Metadata, Server, ServerCredentials, status } from "@grpc/grpc-js";

import { options, service } from "./service.js";

/** @typedef {import("@grpc/grpc-js").handleUnaryCall<Buffer, Buffer>} Unary */
/** @typedef {import("@grpc/grpc-js").handleServerStreamingCall<Buffer, Buffer>} ServerStreaming */

const [address, certificate, key] = process.argv.slice(2);
const events = new EventEmitter();
const cancellation = once(events, "cancelled");
let calls = 0;

/** @param {Record<string, string | Buffer>} fields */
function metadata(fields) {
  const result = new Metadata();
  for (const [name, value] of Object.entries(fields)) result.set(name, value);
  return result;
}

const handlers = {
  /** @type {Unary} */
  echo(call, respond) {
    call.sendMetadata(metadata({ "x-heard": call.metadata.get("x-said").join() }));
    respond(null, call.request, metadata({ "x-length": String(call.request.length) }));
  },
  /** @type {Unary} */
  count(call, respond) {
    call.sendMetadata(metadata({ "cache-control": "public, max-age=3600" }));
    respond(null, Buffer.from(String(++calls)));
  },
  /** @type {Unary} */
  deadline(call, respond) {
    respond(null, Buffer.from(String(Number(call.getDeadline()))));
  },
  /** @type {Unary} */
  refuse(_, respond) {
    respond({ code: status.PERMISSION_DENIED, details: "not you", metadata: metadata({ "x-reason": "banned" }) });
  },
  /** @type {Unary} */
  awaitCancellation(_, respond) {
    cancellation.then(() => respond(null, Buffer.from("cancelled")));
  },
  /** @type {ServerStreaming} */
  split(call) {
    for (const word of String(call.request).split(" ")) call.write(Buffer.from(word));
    call.end();
  },
  /** @type {ServerStreaming} */
  failLate(call) {
    const trailers = metadata({ "x-reason": "stock", "x-detail-bin": Buffer.from([0, 255]) });
    call.write(Buffer.from("first"), () =>
      call.emit("error", { code: status.FAILED_PRECONDITION, details: "100% sold out, café", metadata: trailers }),
    );
  },
  /** @type {ServerStreaming} */
  hang(call) {
    call.on("cancelled", () => events.emit("cancelled"));
    call.write(Buffer.from("started"));
  },
  /** @type {import("@grpc/grpc-js").handleClientStreamingCall<Buffer, Buffer>} */
  join(call, respond) {
    call.toArray().then((words) => respond(null, Buffer.from(words.join(" "))));
  },
  /** @type {import("@grpc/grpc-js").handleBidiStreamingCall<Buffer, Buffer>} */
  chat(call) {
    call.sendMetadata(new Metadata());
    call.on("data", (message) => call.write(Buffer.from(`re: ${message}`)));
    call.on("end", () => call.end());
  },
};

const credentials = certificate
  ? ServerCredentials.createSsl(null, [{ cert_chain: Buffer.from(certificate), private_key: Buffer.from(key) }])
  : ServerCredentials.createInsecure();
const server = new Server(options);
server.addService(service, handlers);
server.bindAsync(address, credentials, (error) => {
  if (error) throw error;
  console.log("listening");
});
