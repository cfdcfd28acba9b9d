import assert from "node:assert/strict";
import { test } from "node:test";
import { Hearth } from "../src/index.ts";
import { formatCountAnswer, startServer } from "./server.ts";

test("a stream resumes with the next token when its own is revoked", async (t) => {
  const server = await startServer();
  t.after(() => server.stop());
  const admin = new Hearth(server);
  const first = await admin.createToken({ owner: "ann" });
  let { token } = first;
  const hearth = new Hearth({ url: server.url, token: async () => token });
  const session = await hearth.getOrCreateSession("a");
  let text = "";
  for await (const delta of session.run("count 30 10").textTokens()) {
    if (!text) {
      ({ token } = await admin.createToken({ owner: "ann" }));
      await admin.revokeToken(first.id);
    }
    text += delta;
  }
  assert.equal(text, formatCountAnswer(30));

  await hearth.getOrCreateSession("b");
  assert.equal((await hearth.listSessions({ limit: 1 })).length, 1);
});
