// Loaded before the suite's server, which would otherwise listen on every interface.
import { Server } from "node:net";

const listen = Server.prototype.listen;

/** @param {string} port */
Server.prototype.listen = function (port) {
  return listen.call(this, Number(port), "127.0.0.1");
};
