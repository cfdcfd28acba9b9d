import { Decimal } from "decimal.js";
import { evaluateExpression } from "./expression.ts";

const maxExpressionLength = 1000;
const maxExactDigits = 330;
const approximateDigits = 15;

// Both exceed the 309 digits of the largest allowed value. decimal.js limits trigonometry to about 500.
const LowPrecision = Decimal.clone({ precision: 360 });
const HighPrecision = Decimal.clone({ precision: 420 });

export interface Calculation {
  /** A string if a JSON number would lose digits. */
  result: number | string;
  /** Present if `result` is rounded. */
  approximate?: true;
}

/** Evaluates an arithmetic expression in decimal. Its error messages are written for the model. */
export function calculate(expression: string): Calculation {
  if (expression.length > maxExpressionLength) {
    throw new Error(`The expression exceeds ${maxExpressionLength} characters. Calculate it in parts.`);
  }
  const low = evaluateExpression(expression, LowPrecision);
  const high = evaluateExpression(expression, HighPrecision);
  // Rounding error shrinks as precision grows. A value that shrinks with it, as sin(pi) does, is only rounding error.
  const isZero = high.isZero() || high.abs().lt(low.isZero() ? "1e-360" : low.abs().times(1e-20));
  if (isZero) return { result: 0 };
  const rounded = high.toSignificantDigits(maxExactDigits + 20);
  if (rounded.precision() <= maxExactDigits) return { result: toJsonValue(rounded) };
  const digitCount = Math.max(approximateDigits, high.e < 30 ? high.e + 5 : 0);
  return { result: toJsonValue(high.toSignificantDigits(digitCount)), approximate: true };
}

function toJsonValue(value: Decimal): number | string {
  const number = value.toNumber();
  if (value.eq(number) && Math.abs(number) <= Number.MAX_SAFE_INTEGER) return number;
  return value.e >= 0 && value.e < value.precision() + 20 ? value.toFixed() : value.toString();
}
