// An MCP server on stdio. Its one tool, `refund`, returns after the `delayMs` in its arguments.
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

interface Params {
  protocolVersion: string;
  arguments: { delayMs?: number };
}

const inputSchema = { type: "object", properties: { order: { type: "integer" }, delayMs: { type: "integer" } } };

const handlers: Record<string, (params: Params) => object | Promise<object>> = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "shop", version: "1" },
  }),
  "tools/list": () => ({ tools: [{ name: "refund", description: "Refund an order.", inputSchema }] }),
  "tools/call": (params) =>
    setTimeout(params.arguments.delayMs ?? 0, { content: [{ type: "text", text: "refunded" }] }),
};

createInterface(process.stdin)
  .on("close", () => process.exit())
  .on("line", async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined) return;
    const result = await handlers[method]?.(params);
    const response = result ? { result } : { error: { code: -32601, message: `Unknown method ${method}` } };
    console.log(JSON.stringify({ jsonrpc: "2.0", id, ...response }));
  });
