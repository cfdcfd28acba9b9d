import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { type Server, startServer } from "../../sdk/typescript/test/server.ts";

export type ServerOptions = Parameters<typeof startServer>[0];

/** Hearth behind a TCP forwarder, so that the page's origin stays the same across restarts. */
export interface RestartableServer extends Server {
  /** Stops Hearth. Its connections are reset first, as in a crash, unless `isGraceful`. */
  shutDown(isGraceful?: boolean): Promise<void>;
  /** Replaces Hearth with a new process, which has the same token unless `token` is given. */
  restart(token?: string): Promise<void>;
  /** While false, connections are reset, but Hearth keeps its sessions. */
  setReachable(isReachable: boolean): void;
}

export async function startRestartableServer(options: ServerOptions = {}): Promise<RestartableServer> {
  let hearth = await startServer(options);
  let isReachable = true;
  const sockets = new Set<Socket>();
  const forwarder = createServer((client) => {
    if (!isReachable) return void client.destroy();
    const upstream = connect(Number(new URL(hearth.url).port), "127.0.0.1");
    for (const [source, destination] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(source);
      source.on("error", () => destination.destroy());
      source.on("close", () => sockets.delete(source));
      source.pipe(destination);
    }
  });
  await once(forwarder.listen(0, "127.0.0.1"), "listening");
  const server: RestartableServer = {
    url: `http://127.0.0.1:${(forwarder.address() as AddressInfo).port}`,
    token: hearth.token,
    setReachable(value) {
      isReachable = value;
      if (!value) for (const socket of sockets) socket.destroy();
    },
    async shutDown(isGraceful = false) {
      if (isGraceful) isReachable = false;
      else server.setReachable(false);
      await hearth.stop();
    },
    async restart(token = server.token) {
      await server.shutDown();
      hearth = await startServer({ ...options, token });
      server.token = token;
      server.setReachable(true);
    },
    async stop() {
      await server.shutDown();
      forwarder.close();
    },
  };
  return server;
}
