// Markdown becomes elements directly and never an HTML string, so there is nothing to sanitise: raw HTML shows as
// text, an image becomes a link, and a link needs a web or mail address.
import { decodeHTMLStrict } from "entities/decode";
import type { MarkedToken, Token, Tokens } from "marked";
import { type ComponentChild, h, type VNode } from "preact";
import { useMemo } from "preact/hooks";
import { CopyButton } from "./controls.tsx";
import { lexMarkdown } from "./markdown-lexer.ts";

function renderLink({ href, raw }: Tokens.Link | Tokens.Image, label: ComponentChild): ComponentChild {
  const url = decodeHTMLStrict(href);
  if (!/^(https?:\/\/|mailto:)/i.test(url)) return raw;
  return (
    <a href={url} title={url} target="_blank" rel="noopener noreferrer">
      {label}
    </a>
  );
}

function renderCode({ lang, text }: Tokens.Code): VNode {
  return (
    <div class="code">
      <div class="code-header">
        <span>{lang?.split(/\s/)[0] || "text"}</span>
        <CopyButton text={text} label="Copy code" />
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <pre tabIndex={0}>
        <code>{text}</code>
      </pre>
    </div>
  );
}

/** The number that an ordered item has in the source. Markdown would renumber the items consecutively. */
function getItemNumber({ raw }: Tokens.ListItem): number | undefined {
  const digits = /^\s*(\d+)[.)]/.exec(raw)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

function renderTable({ header, rows }: Tokens.Table): VNode {
  const renderRow = (cells: Tokens.TableCell[]): VNode =>
    h(
      "tr",
      null,
      cells.map((cell) => h(cell.header ? "th" : "td", { class: cell.align ?? undefined }, renderTokens(cell.tokens))),
    );
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div class="table" tabIndex={0}>
      <table>
        <thead>{renderRow(header)}</thead>
        <tbody>{rows.map(renderRow)}</tbody>
      </table>
    </div>
  );
}

function renderTokens(tokens: Token[]): ComponentChild[] {
  return (tokens as MarkedToken[]).map(renderToken);
}

function renderToken(token: MarkedToken): ComponentChild {
  switch (token.type) {
    case "space":
      return null;
    case "def":
      return <p class="plain">{token.raw.trimEnd()}</p>;
    case "paragraph":
      return <p>{renderTokens(token.tokens)}</p>;
    case "heading": // The chat's title is the page's h1.
      return h(`h${Math.max(token.depth, 2)}`, null, renderTokens(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, null, renderTokens(token.tokens));
    case "br":
    case "hr":
      return h(token.type, null);
    case "list":
      return token.ordered ? (
        <ol start={Number(token.start)}>{renderTokens(token.items)}</ol>
      ) : (
        <ul>{renderTokens(token.items)}</ul>
      );
    case "list_item":
      return <li value={getItemNumber(token)}>{renderTokens(token.tokens)}</li>;
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "code":
      return renderCode(token);
    case "codespan":
      return <code>{token.text}</code>;
    case "table":
      return renderTable(token);
    case "link":
      return renderLink(token, renderTokens(token.tokens));
    case "image":
      return renderLink(token, `Image: ${token.text || token.href}`);
    case "escape":
      return token.text;
    case "text":
      return token.tokens ? renderTokens(token.tokens) : decodeHTMLStrict(token.raw);
    case "html":
      return token.block ? <p class="plain">{token.raw.trimEnd()}</p> : token.raw;
  }
}

/** A block is built again only if its source has changed, or a definition that its links could use has arrived. */
function Block({ token, links }: { token: Token; links: string }): ComponentChild {
  return useMemo(() => renderToken(token as MarkedToken), [token.raw, links]);
}

export function Markdown({ text }: { text: string }): VNode {
  const blocks = useMemo(() => {
    try {
      const tokens = lexMarkdown(text);
      const links = JSON.stringify(tokens.links);
      return tokens.map((token) => h(Block, { token, links }));
    } catch {
      return <p class="plain">{text}</p>; // Nesting deeper than the stack.
    }
  }, [text]);
  return <div class="markdown">{blocks}</div>;
}
