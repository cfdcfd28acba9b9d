import type { ClientTool } from "@hearth/client";
import { calculate } from "./calculator.ts";

/** The tools that the page offers a model that can call them. */
export const pageTools: ClientTool[] = [
  {
    name: "clock",
    description: "Get the current date and time.",
    parameters: {
      type: "object",
      properties: {
        timeZone: { type: "string", description: "An IANA name such as Asia/Tokyo. Omit it for the user's own." },
      },
    },
    run({ timeZone }) {
      const format = new Intl.DateTimeFormat("en-GB", {
        dateStyle: "full",
        timeStyle: "long",
        timeZone: timeZone ? String(timeZone) : undefined,
      });
      return { now: format.format(), timeZone: format.resolvedOptions().timeZone };
    },
  },
  {
    name: "calculator",
    description: "Work out an arithmetic expression.",
    parameters: {
      type: "object",
      properties: { expression: { type: "string", description: "For example (12.5 + 7) * 3^2 / sqrt(16)" } },
      required: ["expression"],
    },
    run: ({ expression }) => calculate(String(expression)),
  },
];
