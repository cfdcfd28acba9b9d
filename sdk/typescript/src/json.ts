// TypeScript's library does not declare JSON source text access yet.
const sourceTextJson = JSON as typeof JSON & { rawJSON(text: string): unknown };

/** A JSON integer that a `number` would round. `String`, `BigInt` and `JSON.stringify` all give its exact digits. */
export class LargeInteger {
  readonly digits: string;

  constructor(digits: string) {
    this.digits = digits;
  }

  toString(): string {
    return this.digits;
  }

  valueOf(): bigint {
    return BigInt(this.digits);
  }

  toJSON(): unknown {
    return sourceTextJson.rawJSON(this.digits);
  }
}

function reviveLargeInteger(_key: string, value: unknown, { source = "" }: { source?: string } = {}): unknown {
  const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
  return isRounded ? new LargeInteger(source) : value;
}

/** Like `JSON.parse`, except that an integer beyond `Number.MAX_SAFE_INTEGER` becomes a LargeInteger. */
export function parseJson(text: string): unknown {
  // A reviver makes parsing several times slower, and every unsafe integer has at least 16 digits.
  return JSON.parse(text, /\d{16}/.test(text) ? reviveLargeInteger : undefined);
}
