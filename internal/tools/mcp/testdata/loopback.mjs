// Preload for node --import. server-everything has no host option and would listen
// on all interfaces, so this binds every server in the process to 127.0.0.1.
import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...args) {
  const callback = args.find((arg) => typeof arg === "function");
  return listen.call(this, { port: Number(port), host: "127.0.0.1" }, callback);
};
