// @ts-check
// HEARTH_TEST_BIN and HEARTH_TEST_MOCK name the built server and test/mockengine.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { startHearth } from "./sidecar.mjs";

const { HEARTH_TEST_BIN: serverPath, HEARTH_TEST_MOCK: mockEnginePath } = process.env;
assert(serverPath && mockEnginePath, "Set HEARTH_TEST_BIN and HEARTH_TEST_MOCK.");

for (const termination of ["quits", "is killed"]) {
  test(`the app chats, and Hearth ends when the app ${termination}`, { timeout: 30_000 }, async (t) => {
    const engine = await startHearth(mockEnginePath); // it has the same ready line
    t.after(engine.stop);
    const script = fileURLToPath(new URL("app.mjs", import.meta.url));
    const app = spawn(process.execPath, [script, serverPath, `--engine-url=${engine.url}`, "--model=mock"]);
    t.after(() => app.kill());
    app.stderr.resume();
    const lines = createInterface({ input: app.stdout })[Symbol.asyncIterator]();
    const url = /http:[/\d.]+:\d+/.exec((await lines.next()).value ?? "")?.[0];

    app.stdin.write("hello\nagain\n");
    assert.equal((await lines.next()).value, "You said: hello (message 1)");
    assert.equal((await lines.next()).value, "You said: again (message 2)");
    assert.equal((await fetch(`${url}/sessions`)).status, 401);

    if (termination === "quits") app.stdin.end();
    else app.kill("SIGKILL");
    // Hearth shares the app's stderr, so "close" comes only when both have exited.
    const [code] = await once(app, "close");
    assert.equal(code, termination === "quits" ? 0 : null);
    await assert.rejects(fetch(`${url}/healthz`));
  });
}

test("a failed start is an error", async () => {
  await assert.rejects(startHearth(serverPath, ["--no-such-flag"]), /ended before it listened/);
  await assert.rejects(startHearth(`${serverPath}-absent`), /ENOENT/);
});
