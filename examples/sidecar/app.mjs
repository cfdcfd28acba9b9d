// @ts-check
// An app with its own private Hearth. Each line of input is a message.
//
//   node examples/sidecar/app.mjs bin/hearth [FLAG...]
import { createInterface } from "node:readline";
import { startHearth } from "./sidecar.mjs";

const [program = "hearth", ...flags] = process.argv.slice(2);
const hearth = await startHearth(program, flags);
console.log(`Hearth is at ${hearth.url}. Type a message.`);

try {
  for await (const text of createInterface({ input: process.stdin })) {
    if (!text.trim()) continue;
    const response = await fetch(`${hearth.url}/sessions/main/turns/wait`, {
      method: "POST",
      headers: { Authorization: `Bearer ${hearth.token}` },
      body: JSON.stringify({ text }),
    });
    /** A turn, or a problem document. @type {{text?: string, error?: {detail: string}, detail?: string}} */
    const body = await response.json();
    const errorDetail = body.detail ?? body.error?.detail;
    if (errorDetail) console.error(errorDetail);
    else console.log(body.text);
  }
} finally {
  await hearth.stop();
}
