// @ts-check
import { createServer, request as sendRequest } from "node:http";
import { pipeline } from "node:stream";

/**
 * @typedef {import("node:http").IncomingMessage} IncomingMessage
 * @typedef {import("node:http").ServerResponse} ServerResponse
 * @typedef {{url: string, token: string}} Shard One Hearth, with its main token.
 * @typedef {{id: string, shardIndex: number}} User `shardIndex` is assigned at sign-up, and stored with the account.
 */

const TOKEN_LIFETIME_SECONDS = 900;

/**
 * Creates a back end that gives each signed-in user a token for their own sessions on their own Hearth, and proxies
 * `/hearth/INDEX/…` to that Hearth. The main tokens never reach a browser.
 *
 * @param {Shard[]} shards
 * @param {(request: IncomingMessage) => Promise<User | undefined>} findUser The app's own sign-in check.
 */
export function createBackend(shards, findUser) {
  return createServer(async (request, response) => {
    try {
      const [, index, path] = /^\/hearth\/(\d+)(\/.*)$/.exec(request.url ?? "") ?? [];
      if (shards[Number(index)]) return proxyRequest(shards[Number(index)], path, request, response);

      const user = await findUser(request);
      if (!user) return response.writeHead(401).end();
      const shard = shards[user.shardIndex];
      switch (`${request.method} ${request.url}`) {
        case "POST /hearth-token": {
          const issued = await callHearth(shard, "POST", "/tokens", {
            owner: user.id,
            expiresIn: TOKEN_LIFETIME_SECONDS,
          });
          const { token, expiresAt } = await issued.json();
          response.writeHead(200, { "Content-Type": "application/json", "Cache-Control": "no-store" });
          return response.end(JSON.stringify({ path: `/hearth/${user.shardIndex}`, token, expiresAt }));
        }
        case "DELETE /account":
          await callHearth(shard, "DELETE", `/owners/${encodeURIComponent(user.id)}`);
          return response.writeHead(204).end();
        default:
          return response.writeHead(404).end();
      }
    } catch (error) {
      console.error(error);
      return response.writeHead(502).end();
    }
  });
}

/**
 * Sends a request with the main token, and throws unless it succeeds.
 *
 * @param {Shard} shard
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
async function callHearth({ url, token }, method, path, body) {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) });
  if (!response.ok) throw new Error(`Hearth returned ${response.status}: ${await response.text()}`);
  return response;
}

/**
 * Streams a request and its response without buffering. Hearth checks the bearer token and the Origin.
 *
 * @param {Shard} shard
 * @param {string} path
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 */
function proxyRequest(shard, path, request, response) {
  const { cookie: _, ...headers } = request.headers;
  const upstream = sendRequest(shard.url, { method: request.method, path, headers }, (reply) => {
    response.writeHead(reply.statusCode ?? 502, reply.headers);
    pipeline(reply, response, () => {}); // A failure destroys both streams, and the SDK rejoins its turn.
  });
  upstream.on("error", () => (response.headersSent ? response.destroy() : response.writeHead(502).end()));
  response.on("close", () => upstream.destroy());
  request.pipe(upstream);
}
