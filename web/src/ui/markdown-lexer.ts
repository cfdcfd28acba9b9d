// GitHub Flavored Markdown, except where its rules would remove characters from ordinary prose, arithmetic or code.
import { Marked, Tokenizer, type Tokens, type TokensList } from "marked";

const createTextToken = (raw: string): Tokens.Text => ({ type: "text", raw, text: raw });

/** Counts the cells in a table row's source. */
function countCells(row: string): number {
  return row
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/).length;
}

// An override that returns false defers to the standard tokenizer; one that returns undefined matches nothing.
const marked = new Marked({
  gfm: true,
  breaks: true,
  extensions: [
    {
      // Asterisks between ASCII operands are operators, as in 2*3*4, and __init__ is an identifier.
      name: "literalText",
      level: "inline",
      tokenizer(source, tokens): Tokens.Text | undefined {
        const followsOperand = /[a-z\d)]/i.test(tokens.at(-1)?.raw.at(-1) ?? "");
        const literal = (followsOperand ? /^\*{1,2}(?=[a-z\d(]|[-.]\d)/i : /^__[a-z\d]\w*__/i).exec(source)?.[0];
        return literal ? createTextToken(literal) : undefined;
      },
    },
  ],
  tokenizer: {
    // A single tilde means "about" or a range, as in 3~4 days.
    del: (source) => (source.startsWith("~~") ? false : undefined),
    // GFM discards the cells beyond the header's count, so such a table is shown as text.
    table(source) {
      const table = Tokenizer.prototype.table.call(this, source);
      const rows = table?.raw.trim().split("\n") ?? [];
      return table && rows.every((row) => countCells(row) <= table.header.length) ? table : undefined;
    },
  },
});

export function lexMarkdown(text: string): TokensList {
  return marked.lexer(text);
}
