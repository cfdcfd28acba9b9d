import type { Problem } from "./gen/types.gen.ts";

/** A rejected request, a failed turn or a connection failure. */
export class HearthError extends Error {
  override readonly name = "HearthError";
  /** The server's stable code, or one of the SDK's own: `connection_failed` and `unexpected_response`. */
  readonly code: string;
  /** The response body, if the server rejected a request. */
  readonly problem?: Problem;

  constructor(code: string, detail: string, problem?: Problem, options?: ErrorOptions) {
    super(detail, options);
    this.code = code;
    this.problem = problem;
  }

  /** Whether `error` is a HearthError with this code. */
  static is(error: unknown, code: string): boolean {
    return error instanceof HearthError && error.code === code;
  }
}

export function createConnectionError(detail: string, cause?: unknown): HearthError {
  return new HearthError("connection_failed", detail, undefined, { cause });
}

/** Reads a non-2xx response. One that is not a problem document came from a proxy or from another server. */
export async function readErrorResponse(response: Response): Promise<HearthError> {
  const { headers, status, url } = response;
  if (headers.get("Content-Type")?.startsWith("application/problem+json")) {
    const problem: Problem = await response.json();
    return new HearthError(problem.code, problem.detail, problem);
  }
  await response.body?.cancel();
  if ([502, 503, 504].includes(status)) {
    return createConnectionError(`A proxy returned HTTP ${status}. Check that Hearth is running behind it.`);
  }
  return new HearthError("unexpected_response", `${url} returned HTTP ${status}. Check the url option.`);
}
