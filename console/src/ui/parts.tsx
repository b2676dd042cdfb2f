import { Fragment, type ComponentChildren } from "preact";
import type { Schemas } from "../api/client";
import { useTitle } from "../hooks";
import { moment, relative, words } from "../text";

interface Titled {
  title: string;
  about?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({ title, about, actions, children }: Titled) {
  useTitle(title);
  return (
    <div class="page stack">
      <div class="heading">
        <div>
          <h1>{title}</h1>
          {about && <p class="muted">{about}</p>}
        </div>
        <div class="row">{actions}</div>
      </div>
      {children}
    </div>
  );
}

export function Card({ title, about, actions, children }: Titled) {
  return (
    <section class="card stack">
      <div class="heading">
        <div>
          <h2>{title}</h2>
          {about && <p class="muted">{about}</p>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

const TONES = {
  good: ["allow", "allowed", "completed", "pass", "active", "verified"],
  warn: ["ask", "pending", "waiting", "untrusted", "unknown", "erased"],
  bad: ["deny", "denied", "fail", "failed", "broken", "disabled"],
  live: ["running", "queued"],
};

/** A state's name, in the colour that it has everywhere. */
export function Badge({ of, tone }: { of: string; tone?: string }) {
  tone ??= Object.entries(TONES).find(([, names]) => names.includes(of))?.[0] ?? "";
  return <span class={`badge ${tone}`}>{words(of)}</span>;
}

export function Status({
  session: { status, reason, erased },
}: {
  session: Schemas["SessionInfo"];
}) {
  if (erased) return <Badge of="erased" />;
  if (status !== "idle" || !reason) return <Badge of={status} />;
  return (
    <Badge of={reason} tone={["completed", "interrupted"].includes(reason) ? undefined : "bad"} />
  );
}

export function Time({ at }: { at: string }) {
  return (
    <time dateTime={at} title={moment(at)}>
      {relative(at)}
    </time>
  );
}

/** Names and values. Those with no value are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(of)
        .filter(([, value]) => value || value === 0)
        .map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
    </dl>
  );
}

export function Choice<T extends string>({
  label,
  options,
  value,
  set,
}: {
  label: string;
  options: readonly T[];
  value: T;
  set(value: NoInfer<T>): void;
}) {
  return (
    <div class="choice" role="group" aria-label={label}>
      {options.map((it) => (
        <button type="button" key={it} aria-pressed={it === value} onClick={() => set(it)}>
          {words(it)}
        </button>
      ))}
    </div>
  );
}

/** Columns go by heading. On a phone each row becomes a block. */
export function Table<T>({
  rows,
  columns,
  empty,
}: {
  rows: T[];
  columns: Record<string, (row: T) => ComponentChildren>;
  empty?: ComponentChildren;
}) {
  if (!rows.length) return <>{empty}</>;
  const cells = Object.entries(columns);
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {cells.map(([name]) => (
              <th key={name} data-column={name}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={(row as { id?: string }).id ?? index}>
              {cells.map(([name, cell]) => (
                <td key={name} data-column={name}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Pages through a list that is newest first. `cursors` holds where each later page began. */
export function Pager<T>({
  cursors,
  next,
  set,
}: {
  cursors: T[];
  next?: T;
  set(cursors: T[]): void;
}) {
  if (!cursors.length && next === undefined) return null;
  return (
    <div class="row end">
      <button disabled={!cursors.length} onClick={() => set(cursors.slice(0, -1))}>
        Newer
      </button>
      <button disabled={next === undefined} onClick={() => set([...cursors, next!])}>
        Older
      </button>
    </div>
  );
}
