// The suite's own servers name no address, and would listen on all of the machine's.
import dns from "node:dns";
import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) {
  if (typeof port !== "number" || typeof rest[0] === "string") return listen.call(this, port, ...rest);
  // With a host, Node binds only after a lookup, and the suite reads the port at once.
  const lookup = dns.lookup;
  dns.lookup = (host, ...more) => more.at(-1)(null, more[0]?.all ? [{ address: host, family: 4 }] : host, 4);
  try {
    return listen.call(this, port, "127.0.0.1", ...rest);
  } finally {
    dns.lookup = lookup;
  }
};
