// @ts-check
// HEARTH_TEST_BIN and HEARTH_TEST_MOCK name the built server and test/mockengine.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Hearth } from "@hearth/client";
import { startHearth } from "../sidecar/sidecar.mjs";
import { createBackend } from "./backend.mjs";

const { HEARTH_TEST_BIN: serverPath, HEARTH_TEST_MOCK: mockEnginePath } = process.env;
assert(serverPath && mockEnginePath, "Set HEARTH_TEST_BIN and HEARTH_TEST_MOCK.");

test("three users on two Hearths that share one engine see only their own chats", { timeout: 30_000 }, async (t) => {
  const engine = await startHearth(mockEnginePath); // it has the same ready line
  t.after(engine.stop);
  const flags = [`--engine-url=${engine.url}`, "--model=mock", "--log-level=warn"];
  const shards = await Promise.all([startHearth(serverPath, flags), startHearth(serverPath, flags)]);
  for (const shard of shards) t.after(shard.stop);
  const users = ["user/1", "user/2", "user/3"].map((id, index) => ({ id, shardIndex: index % shards.length }));
  const backend = createBackend(shards, async (request) => users.find(({ id }) => id === request.headers.cookie));
  t.after(() => backend.close());
  await once(backend.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (backend.address()).port}`;

  const clients = [];
  for (const { id } of users) {
    const grant = await (await fetch(`${origin}/hearth-token`, { method: "POST", headers: { cookie: id } })).json();
    const hearth = new Hearth({ url: origin + grant.path, token: grant.token });
    const session = await hearth.getOrCreateSession("chat");
    assert.equal((await session.run(id).result()).text, `You said: ${id} (message 1)`);
    clients.push(hearth);
  }
  assert.equal((await fetch(`${origin}/hearth-token`, { method: "POST" })).status, 401);
  await assert.rejects(clients[0].listTokens(), { code: "forbidden" });

  await fetch(`${origin}/account`, { method: "DELETE", headers: { cookie: "user/1" } });
  await assert.rejects(clients[0].listSessions(), { code: "unauthorized" });
  const titles = (await clients[2].listSessions()).map(({ title }) => title);
  assert.deepEqual(titles, ["user/3"]);
});
