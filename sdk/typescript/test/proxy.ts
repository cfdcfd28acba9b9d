import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A loopback TCP proxy that breaks connections on request. */
export interface FaultProxy {
  url: string;
  /** How many connections it has broken. */
  faultCount: number;
  /** Breaks the next connection on which the server sends `marker`, just before it. `stall` leaves it open and idle. */
  injectFaultAt(marker: string, mode?: "drop" | "stall"): void;
  stop(): Promise<void>;
}

export async function startFaultProxy(target: string): Promise<FaultProxy> {
  const sockets = new Set<Socket>();
  let fault: { marker: string; mode: string } | undefined;
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(target).port), "127.0.0.1");
    for (const socket of [client, upstream]) {
      sockets.add(socket);
      socket.on("error", () => socket.destroy());
    }
    client.on("close", () => upstream.destroy());
    upstream.on("end", () => client.end());
    client.pipe(upstream);
    upstream.on("data", (chunk: Buffer) => {
      const index = fault ? chunk.indexOf(fault.marker) : -1;
      client.write(index < 0 ? chunk : chunk.subarray(0, index));
      if (index < 0) return;
      upstream.destroy();
      if (fault?.mode === "drop") client.end();
      fault = undefined;
      proxy.faultCount++;
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxy: FaultProxy = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    faultCount: 0,
    injectFaultAt(marker, mode = "drop") {
      fault = { marker, mode };
    },
    async stop() {
      for (const socket of sockets) socket.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  };
  return proxy;
}
