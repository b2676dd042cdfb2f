import { Lexer, type MarkedToken, type Token } from "marked";
import { h, type ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { printable } from "../text";
import { Code } from "./Code";
import { Diff } from "./Diff";

/** Beyond this, a hostile text could keep the parser busy. */
const LONGEST = 50_000;

/** Tokens become elements directly. No HTML is ever parsed, and no image is loaded. */
export function Markdown({ text }: { text: string }) {
  const content = useMemo(() => {
    try {
      if (text.length <= LONGEST) return draw(Lexer.lex(printable(text)));
    } catch {
      // Nested too deeply to parse.
    }
    return <Code text={text} />;
  }, [text]);
  return <div class="markdown">{content}</div>;
}

const draw = (tokens: Token[]): ComponentChildren => (tokens as MarkedToken[]).map(element);

function element(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return <p>{draw(token.tokens)}</p>;
    case "heading":
      return <p class={`title level-${token.depth}`}>{draw(token.tokens)}</p>;
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return h(token.type, null, draw(token.tokens));
    case "br":
    case "hr":
      return h(token.type, null);
    case "text":
      return token.tokens ? draw(token.tokens) : token.text;
    case "escape":
      return token.text;
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return token.lang === "diff" ? <Diff diff={token.text} /> : <Code text={token.text} />;
    case "checkbox":
      return (
        <span
          class={token.checked ? "tick done" : "tick"}
          role="img"
          aria-label={token.checked ? "Done" : "To do"}
        />
      );
    case "list": {
      const items = token.items.map((it) => (
        <li class={it.task ? "task" : ""}>{draw(it.tokens)}</li>
      ));
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return (
        <table>
          <thead>
            <tr>
              {token.header.map((it) => (
                <th>{draw(it.tokens)}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {token.rows.map((row) => (
              <tr>
                {row.map((it) => (
                  <td>{draw(it.tokens)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      );
    case "link":
      return /^https?:\/\//i.test(token.href) ? (
        <a href={token.href} title={token.href} target="_blank" rel="noopener noreferrer">
          {draw(token.tokens)}
        </a>
      ) : (
        token.raw
      );
    case "image":
      return (
        <span class="muted">
          [Image not loaded: {token.text} {token.href}]
        </span>
      );
    default:
      return token.raw;
  }
}
