import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { asText, count, printable } from "../text";

const SHOWN = 20_000;

/** Text from outside, as it is. It wraps, so nothing can hide beyond the edge. */
export function Code({ text, whole = false }: { text: string; whole?: boolean }) {
  const [all, setAll] = useState(whole);
  const cut = !all && text.length > SHOWN;
  return (
    <div class="code">
      <pre>{printable(cut ? text.slice(0, SHOWN) : text)}</pre>
      {cut && (
        <button onClick={() => setAll(true)}>Show all {count(text.length, "character")}</button>
      )}
    </div>
  );
}

export function Labelled({
  label,
  children,
}: {
  label: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <div class="labelled">
      <div class="row">{label}</div>
      {children}
    </div>
  );
}

export function Arguments({ of, whole }: { of: object; whole?: boolean }) {
  return (
    <>
      {Object.entries(of).map(([name, value]) => (
        <Labelled key={name} label={printable(name)}>
          <Code text={asText(value)} whole={whole} />
        </Labelled>
      ))}
    </>
  );
}

/** Its content is drawn only while it is open. */
export function Fold({
  summary,
  children,
  open: initially = false,
  toggled,
}: {
  summary: ComponentChildren;
  children: ComponentChildren;
  open?: boolean;
  toggled?: (open: boolean) => void;
}) {
  const [chosen, setChosen] = useState<boolean>();
  const open = chosen ?? initially;
  return (
    <details
      class="fold"
      open={open}
      onToggle={({ currentTarget: it }) => {
        if (it.open === open) return;
        setChosen(it.open);
        toggled?.(it.open);
      }}
    >
      <summary>{summary}</summary>
      {open && <div class="stack tight">{children}</div>}
    </details>
  );
}
