export { HearthError } from "./errors.ts";
export type * from "./gen/types.gen.ts";
export { Hearth, type ListOptions, type SessionOptions } from "./hearth.ts";
export { randomId } from "./ids.ts";
export { LargeInteger, parseJson } from "./json.ts";
export type { Run, RunOptions } from "./run.ts";
export type { HearthSession } from "./session.ts";
export { type CallOutcome, type ClientTool, getCallOutcome, type Handlers } from "./tools.ts";
export type { HearthOptions } from "./transport.ts";
