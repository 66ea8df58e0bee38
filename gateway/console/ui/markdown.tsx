import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { type ComponentChildren, h, type VNode } from "preact";
import { useMemo } from "preact/hooks";
import { plain } from "./format.js";

/** Parsing can take quadratic time, and recurses on nesting. Past either limit the text is shown as it is. */
const MAX_CHARS = 20_000;
const TAGS = { paragraph: "p", blockquote: "blockquote", strong: "strong", em: "em", del: "del" };

const all = (tokens: Token[] = []): ComponentChildren[] => tokens.map((token) => one(token as MarkedToken));
const row = (cells: Tokens.TableCell[], tag: "th" | "td"): VNode =>
  h("tr", {}, ...cells.map(({ tokens }) => h(tag, {}, all(tokens))));

function one(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "paragraph":
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(TAGS[token.type], {}, all(token.tokens));
    case "heading":
      return h("p", {}, h("strong", {}, all(token.tokens)));
    case "code":
      return <pre>{token.text}</pre>;
    case "codespan":
      return <code>{token.text}</code>;
    case "list": {
      const items = token.items.map(({ tokens }) => h("li", {}, all(tokens)));
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return h("table", {}, h("tbody", {}, row(token.header, "th"), ...token.rows.map((cells) => row(cells, "td"))));
    case "text":
      return token.tokens ? all(token.tokens) : token.raw;
    case "escape":
      return token.text;
    case "hr":
      return <hr />;
    case "space":
      return null;
    default:
      // HTML, links and images stay as they were written. A model that was misled could carry data out in a URL.
      return token.raw;
  }
}

function parse(text: string): ComponentChildren {
  try {
    return text.length > MAX_CHARS ? <p>{text}</p> : all(Lexer.lex(text));
  } catch {
    return <p>{text}</p>;
  }
}

/** A model's text, with its lists, emphasis and code. Nothing in it is ever given to the browser as markup. */
export function Markdown({ text }: { text: string }): VNode {
  return useMemo(() => <div class="markdown">{parse(plain(text.replaceAll("\r\n", "\n")))}</div>, [text]);
}
