import assert from "node:assert/strict";
import { test } from "node:test";
import { calculate } from "../src/tools/calculator.ts";

function assertExactResults(cases: Record<string, number | string>): void {
  for (const [expression, result] of Object.entries(cases)) {
    assert.deepEqual(calculate(expression), { result }, expression);
  }
}

test("the calculator follows the usual precedence", () => {
  assertExactResults({
    "2 + 3 * 4": 14,
    "10 - 4 - 3": 3,
    "-2^2": -4,
    "2**3**2": 512,
    "2^-1": 0.5,
    "7 % 4 × 1e3 ÷ 2": 1500,
    "SQRT(16) * (1 + cos(pi))": 0,
  });
});

test("the calculator is exact in decimal, and returns a string where a number would lose digits", () => {
  assertExactResults({
    "0.1 + .2": 0.3,
    "ceil(1.1*100)": 110,
    "100.1-100": 0.1,
    "round(1.005*100)": 101,
    "2^53 - 1": 9007199254740991,
    "99999999^2": "9999999800000001",
    "123456789.123456789 * 2": "246913578.246913578",
    "2^1000": String(2n ** 1000n),
    "1e300 + 1 - 1e300": 1,
    "floor(1/3*3)": 1,
    "1/3*3 - 1": 0,
    "sqrt(2)^2": 2,
    "sin(pi)": 0,
    "cos(pi/2)": 0,
    "tan(pi/4)": 1,
    "ln(e^3) + log(1000)": 6,
    "8^(1/3)": 2,
  });
});

test("the calculator marks a rounded result", () => {
  assert.deepEqual(calculate("2/3"), { result: 0.666666666666667, approximate: true });
  assert.deepEqual(calculate("1e18/3"), { result: "333333333333333333.3333", approximate: true });
});

test("the calculator reads percentages", () => {
  assertExactResults({
    "10%": 0.1,
    "17.5% of 2340": 409.5,
    "2340 * 17.5%": 409.5,
    "200 * (1 + 10%)": 220,
    "5% + 5%": 0.1,
  });
});

test("the calculator rejects invalid input with its cause", () => {
  const cases = {
    "": /Unexpected end/,
    "(1": /Unexpected end/,
    "1,000": /Unexpected ","/,
    "2 3": /Unexpected "3"/,
    "constructor(1)": /Unexpected "constructor"/,
    "1/0": /division by zero/,
    "5 % 0": /division by zero/,
    "0^-1": /division by zero/,
    "1/(1/3*3 - 1)": /division by zero/,
    "tan(pi/2)": /division by zero/,
    "sqrt(-1)": /sqrt has no real result/,
    "9^9^9": /exceeds 1e308/,
    "exp(1e9)": /exceeds 1e308/,
    "sin(1e300)": /below 1e15/,
    "200 + 10%": /ambiguous/,
    ["(".repeat(5000)]: /exceeds 1000 characters/,
  };
  for (const [expression, cause] of Object.entries(cases))
    assert.throws(() => calculate(expression), cause, expression);
});
