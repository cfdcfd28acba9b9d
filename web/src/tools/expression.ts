import type { Decimal } from "decimal.js";

type DecimalType = typeof Decimal;

interface Operand {
  value: Decimal;
  /** The operand is a bare percentage, such as `10%`. */
  isPercentage?: boolean;
}

const maxExponent = 308;

/** Removes rounding error before a discontinuous operation, so that floor(1/3*3) is 1. */
function removeRoundingError(value: Decimal): Decimal {
  const digitCount = (value.constructor as DecimalType).precision - 20;
  return value.toSignificantDigits(digitCount).toDecimalPlaces(digitCount);
}

function validateDivisor(value: Decimal): Decimal {
  if (removeRoundingError(value).isZero()) throw new Error("The result is undefined: division by zero.");
  return value;
}

function validateRange(value: Decimal, operation: string): Decimal {
  if (value.isNaN()) throw new Error(`${operation} has no real result for that input.`);
  if (!value.isFinite() || value.e > maxExponent) {
    throw new Error(`${operation} gives a result that is infinite or exceeds 1e${maxExponent}.`);
  }
  return value;
}

const constants = new Map<string, (type: DecimalType) => Decimal>([
  ["pi", (type) => type.acos(-1)],
  ["e", (type) => type.exp(1)],
]);

/** decimal.js reduces an angle with about 1000 digits of pi, which a large angle would exceed. */
function validateAngle(value: Decimal): Decimal {
  if (value.e >= 15) throw new Error("An angle must be below 1e15 radians.");
  return value;
}

const functions = new Map<string, (value: Decimal) => Decimal>([
  ["abs", (value) => value.abs()],
  ["ceil", (value) => removeRoundingError(value).ceil()],
  ["cos", (value) => validateAngle(value).cos()],
  ["exp", (value) => (value.gt(1000) ? value.times(Number.POSITIVE_INFINITY) : value.exp())],
  ["floor", (value) => removeRoundingError(value).floor()],
  ["ln", (value) => value.ln()],
  ["log", (value) => value.log()],
  ["round", (value) => removeRoundingError(value).round()],
  ["sin", (value) => validateAngle(value).sin()],
  ["sqrt", (value) => removeRoundingError(value).sqrt()],
  ["tan", (value) => validateAngle(value).sin().div(validateDivisor(value.cos()))],
]);

const tokenAliases = new Map(Object.entries({ "**": "^", "×": "*", of: "*", "÷": "/", "−": "-", π: "pi" }));

const isNumberToken = (token: string): boolean => /^\.?\d/.test(token);

/** Evaluates `expression` by recursive descent, at the precision of `DecimalType`. */
export function evaluateExpression(expression: string, DecimalType: DecimalType): Decimal {
  const lexemes = expression.toLowerCase().match(/(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[a-z]+|\*\*|\S/gu) ?? [];
  const tokens = lexemes.map((lexeme) => tokenAliases.get(lexeme) ?? lexeme);
  let index = 0;

  function acceptToken(...expected: string[]): string | undefined {
    return expected.includes(tokens[index]) ? tokens[index++] : undefined;
  }

  function createSyntaxError(): Error {
    const cause = index < tokens.length ? `Unexpected "${tokens[index]}"` : "Unexpected end of the expression";
    const names = [...constants.keys(), ...functions.keys()].join(", ");
    return new Error(`${cause}. Use plain numbers, + - * / % ^ ( ) and ${names}.`);
  }

  function parseSum(): Operand {
    let left = parseProduct();
    for (let operator = acceptToken("+", "-"); operator; operator = acceptToken("+", "-")) {
      const right = parseProduct();
      const isMixed = Boolean(left.isPercentage) !== Boolean(right.isPercentage);
      // 200 + 10% can mean 200.1 or 220. For 1 + 10%, both readings agree.
      if (isMixed && !(left.isPercentage ? right : left).value.eq(1)) {
        throw new Error("A sum of a number and a percentage is ambiguous. For 200 plus 10%, write 200 * (1 + 10%).");
      }
      const value = operator === "+" ? left.value.plus(right.value) : left.value.minus(right.value);
      left = { value: validateRange(value, operator), isPercentage: left.isPercentage && right.isPercentage };
    }
    return left;
  }

  function parseProduct(): Operand {
    let left = parsePower();
    for (let operator = acceptToken("*", "/", "%"); operator; operator = acceptToken("*", "/", "%")) {
      const right = parsePower().value;
      left = { value: validateRange(applyProductOperator(operator, left.value, right), operator) };
    }
    return left;
  }

  // A sign has lower precedence than a power, and powers are right-associative: -2^2 is -4 and 2^3^2 is 512.
  function parsePower(): Operand {
    const sign = acceptToken("+", "-");
    if (sign) {
      const operand = parsePower();
      return sign === "-" ? { ...operand, value: operand.value.neg() } : operand;
    }
    const base = parsePercentage();
    if (!acceptToken("^")) return base;
    const exponent = removeRoundingError(parsePower().value);
    if (exponent.lt(0)) validateDivisor(base.value);
    return { value: validateRange(base.value.pow(exponent), "^") };
  }

  /** `%` is the remainder operator if an operand follows it, and a percent sign otherwise. */
  function parsePercentage(): Operand {
    const value = parsePrimary();
    if (tokens[index] !== "%" || /^[\w.(]/.test(tokens[index + 1] ?? "")) return { value };
    index++;
    return { value: value.div(100), isPercentage: true };
  }

  function parseParentheses(): Decimal {
    if (!acceptToken("(")) throw createSyntaxError();
    const { value } = parseSum();
    if (!acceptToken(")")) throw createSyntaxError();
    return value;
  }

  function parsePrimary(): Decimal {
    const token = tokens[index] ?? "";
    const applyFunction = functions.get(token);
    const getConstant = constants.get(token);
    if (!applyFunction && !getConstant && !isNumberToken(token)) return parseParentheses();
    index++;
    if (getConstant) return getConstant(DecimalType);
    return validateRange(applyFunction ? applyFunction(parseParentheses()) : new DecimalType(token), token);
  }

  const { value } = parseSum();
  if (index < tokens.length) throw createSyntaxError();
  return value;
}

function applyProductOperator(operator: string, left: Decimal, right: Decimal): Decimal {
  if (operator === "*") return left.times(right);
  validateDivisor(right);
  return operator === "/" ? left.div(right) : removeRoundingError(left).mod(removeRoundingError(right));
}
