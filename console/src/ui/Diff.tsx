import { useMemo, useState } from "preact/hooks";
import { count, printable } from "../text";

export interface Line {
  kind: "meta" | "hunk" | "added" | "removed" | "same";
  text: string;
  before?: number;
  after?: number;
}

const SHOWN = 400;

/** Every line comes out, even of a diff that was cut short, or of a text that is not one. */
export function linesOf(diff: string): Line[] {
  let [before, after, left] = [0, 0, 0];
  return printable(diff)
    .replace(/\n$/, "")
    .split("\n")
    .map((text): Line => {
      const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(text);
      if (hunk) {
        [before, after, left] = [+hunk[1]!, +hunk[3]!, +(hunk[2] ?? 1) + +(hunk[4] ?? 1)];
        return { kind: "hunk", text };
      }
      if (left <= 0 || !/^[-+ ]/.test(text)) return { kind: "meta", text };
      left -= text[0] === " " ? 2 : 1;
      if (text[0] === "+") return { kind: "added", text, after: after++ };
      if (text[0] === "-") return { kind: "removed", text, before: before++ };
      return { kind: "same", text, before: before++, after: after++ };
    });
}

export function Tally({ diff }: { diff: string }) {
  const lines = useMemo(() => linesOf(diff), [diff]);
  const sum = (kind: Line["kind"]) => lines.filter((it) => it.kind === kind).length;
  return (
    <span class="tally">
      <ins>+{sum("added")}</ins> <del>−{sum("removed")}</del>
    </span>
  );
}

export function Diff({ diff }: { diff: string }) {
  const lines = useMemo(() => linesOf(diff), [diff]);
  const [all, setAll] = useState(false);
  return (
    <div class="code diff">
      {(all ? lines : lines.slice(0, SHOWN)).map((line) => (
        <div class={line.kind} data-before={line.before} data-after={line.after}>
          <span>{line.text}</span>
        </div>
      ))}
      {!all && lines.length > SHOWN && (
        <button onClick={() => setAll(true)}>Show all {count(lines.length, "line")}</button>
      )}
    </div>
  );
}
