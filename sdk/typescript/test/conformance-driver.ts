// The TypeScript SDK's driver for the conformance suite; see ../../conformance/README.md.
import { createInterface } from "node:readline";
import {
  type ClientTool,
  type Content,
  type GenerateRequest,
  type Handlers,
  Hearth,
  HearthError,
  type HearthSession,
  type Run,
  type TokenRequest,
  type Tool,
} from "../src/index.ts";

interface Command {
  op: string;
  url?: string;
  token?: string;
  session: string;
  instructions?: string;
  history?: Content[];
  agent?: string;
  title?: string;
  metadata?: Record<string, unknown>;
  id: string;
  owner: string;
  document: string;
  text: string;
  tools?: Tool[];
  approver?: boolean;
  request: object;
  textOnly?: boolean;
  leaveAt?: string;
  cancelAt?: string;
}

const lines = createInterface(process.stdin)[Symbol.asyncIterator]();
const sessions = new Map<string, HearthSession>();
let client: Hearth;
let currentRun: Run;

const printMessage = (key: string, value: unknown): void => console.log(JSON.stringify({ [key]: value ?? null }));

function buildTool(declaration: Tool): ClientTool {
  return {
    ...declaration,
    parameters: { type: "object" },
    run(args) {
      printMessage("toolRun", declaration.name);
      if (declaration.name === "broken") throw new Error("no stock");
      return declaration.name === "nothing" ? null : args;
    },
  };
}

async function askApproval({ name }: { name: string }): Promise<boolean> {
  printMessage("approval", name);
  const reply = JSON.parse((await lines.next()).value as string);
  if (reply.cancel) await currentRun.cancel();
  return reply.approved;
}

async function readStream(command: Command, run: Run): Promise<string> {
  currentRun = run;
  let text = "";
  if (command.textOnly) {
    for await (const token of run.textTokens()) text += token;
    return text;
  }
  for await (const event of run) {
    printMessage("event", event);
    if (event.type === command.leaveAt) break;
    if (event.type === command.cancelAt) await run.cancel();
  }
  return text;
}

async function executeCommand(command: Command): Promise<unknown> {
  const { op, session: id, instructions, history, agent, title, metadata } = command;
  const handlers: Handlers = {
    tools: command.tools?.map(buildTool),
    approve: command.approver ? askApproval : undefined,
  };
  const session = sessions.get(id) as HearthSession;
  switch (op) {
    case "connect":
      client = new Hearth({ url: command.url, token: command.token });
      return sessions.clear();
    case "open":
      sessions.set(
        id,
        await client.getOrCreateSession(id, { instructions, history, agent, title, metadata, ...handlers }),
      );
      return sessions.get(id)?.created;
    case "import":
      sessions.set(id, await client.importSession(id, command.document, handlers));
      return sessions.get(id)?.created;
    case "run":
      return readStream(command, session.run(command.request));
    case "singleTurn":
      return readStream(command, client.runSingleTurn({ ...command.request, ...handlers }));
    case "generate":
      return readStream(command, client.generate(command.request as GenerateRequest));
    case "rejoin":
    case "observe":
      return readStream(command, session[op]((await session.get()).activeTurn?.turnId as string));
    case "get":
    case "export":
    case "close":
      return session[op]();
    case "list":
      return (await client.listSessions()).map((summary) => summary.id);
    case "search":
      return client.listSessions({ query: command.text });
    case "update":
      return session.update({ title, metadata });
    case "prompt":
      return session.previewPrompt(command.text);
    case "trace":
      return session.getTrace(command.id);
    case "agents":
      return client.listAgents();
    case "createToken":
      return client.createToken(command.request as TokenRequest);
    case "listTokens":
      return client.listTokens(command.owner);
    case "revokeToken":
      return client.revokeToken(command.id);
    case "deleteOwner":
      return client.deleteOwner(command.owner);
    case "draft":
      return session.draft(command.text);
    case "delete":
      return session ? session.delete() : client.deleteSession(id);
    case "clear":
      return client.clearAllSessions();
    default:
      throw new Error(`unknown op ${op}`);
  }
}

for (let line = await lines.next(); !line.done; line = await lines.next()) {
  try {
    printMessage("value", await executeCommand(JSON.parse(line.value)));
  } catch (error) {
    printMessage("error", error instanceof HearthError ? (error.problem ?? { code: error.code }) : String(error));
  }
}
