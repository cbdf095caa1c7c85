// The service that the client and the server share. Its messages are raw bytes, so it needs no protoc.

/** @param {Buffer} message */
const unchanged = (message) => message;

/**
 * @param {string} name
 * @param {{ requestStream?: boolean, responseStream?: boolean }} [streams]
 * @returns {import("@grpc/grpc-js").MethodDefinition<Buffer, Buffer>}
 */
function method(name, { requestStream = false, responseStream = false } = {}) {
  return {
    path: `/levee.Test/${name}`,
    requestStream,
    responseStream,
    requestSerialize: unchanged,
    requestDeserialize: unchanged,
    responseSerialize: unchanged,
    responseDeserialize: unchanged,
  };
}

export const service = {
  echo: method("Echo"),
  count: method("Count"),
  deadline: method("Deadline"),
  refuse: method("Refuse"),
  awaitCancellation: method("AwaitCancellation"),
  split: method("Split", { responseStream: true }),
  failLate: method("FailLate", { responseStream: true }),
  hang: method("Hang", { responseStream: true }),
  join: method("Join", { requestStream: true }),
  chat: method("Chat", { requestStream: true, responseStream: true }),
};

export const options = { "grpc.max_receive_message_length": 16 << 20 };
