import { useMemo } from "preact/hooks";
import { api, data, type Entry, type EntryOf } from "../api/client";
import { useLoad } from "../hooks";
import { asText, count, exact, moment, printable, words } from "../text";
import { Code, Fold } from "../ui/Code";
import { Badge, Card, Facts } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import type { History } from "./history";
import { RowView } from "./rows";

/** One request at a time. `at` is any event of the turn to show. */
export function Replay({ id, history, at }: { id: string; history: History; at: number }) {
  const { entries } = history;
  const turns = useMemo(() => entries.filter((it) => it.type === "request"), [entries.length]);
  const index = Math.max(
    0,
    turns.findLastIndex((it) => it.seq <= at),
  );
  const turn = turns[index];
  if (!turn)
    return (
      <div class="page">
        <Empty title="No turns to replay">The record holds no request to a model.</Empty>
      </div>
    );
  const show = (to: number) =>
    turns[to] && location.replace(`#/sessions/${id}/replay/${turns[to].seq}`);
  const [from, until] = [index ? turn.seq : 0, turns[index + 1]?.seq ?? Infinity];
  const inTurn = (it: { seq: number }) => it.seq >= from && it.seq < until;
  const events = entries.filter(inTurn);
  return (
    <>
      <div class="stepper row nowrap">
        <button disabled={!index} onClick={() => show(index - 1)}>
          Previous
        </button>
        <input
          class="grow"
          type="range"
          aria-label="Turn"
          min={1}
          max={turns.length}
          value={index + 1}
          onChange={(event) => show(event.currentTarget.valueAsNumber - 1)}
        />
        <strong role="status">
          Turn {exact(index + 1)} of {exact(turns.length)}
        </strong>
        <button disabled={index === turns.length - 1} onClick={() => show(index + 1)}>
          Next
        </button>
      </div>
      <div class="scroller" tabIndex={0} key={turn.seq}>
        <div class="page halves">
          <Seen id={id} turn={turn} reply={events.find((it) => it.type === "reply")} />
          <Card
            title="What followed"
            about="The reply, each policy decision, and where each result came from."
          >
            {history.rows
              .filter((it) => inTurn(it) && it.seq > turn.seq)
              .map((row) => (
                <RowView key={row.seq} row={row} audited />
              ))}
            <Fold summary={<span class="muted">{count(events.length, "raw event")}</span>}>
              {events.map((it) => (
                <Raw key={it.seq} entry={it} />
              ))}
            </Fold>
          </Card>
        </div>
      </div>
    </>
  );
}

function Raw({ entry }: { entry: Entry }) {
  return (
    <Fold
      summary={
        <>
          <code>{entry.seq}</code>
          <strong class="grow">{entry.type}</strong>
          <Badge of={entry.provenance.trust} />
        </>
      }
    >
      <Code text={asText(entry)} />
    </Fold>
  );
}

interface Message {
  role?: string;
  content?: unknown;
}

function textOf({ role: _, content, ...rest }: Message) {
  return [content, Object.keys(rest).length && rest].filter(Boolean).map(asText).join("\n\n");
}

function Seen({
  id,
  turn,
  reply,
}: {
  id: string;
  turn: EntryOf<"request">;
  reply?: EntryOf<"reply">;
}) {
  const seen = useLoad(
    () =>
      data(api.GET("/v1/sessions/{id}/turns/{seq}", { params: { path: { id, seq: turn.seq } } })),
    [id, turn.seq],
  );
  const { prompt = 0, cached, output = 0 } = reply?.usage ?? {};
  return (
    <Card
      title="What the model saw"
      about="Rebuilt from the record, and checked against the request's digest."
    >
      <Facts
        of={{
          Sent: moment(turn.time),
          Purpose: words(turn.purpose),
          Tokens:
            reply &&
            `${exact(prompt)} in${cached == null ? "" : ` (${exact(cached)} cached)`}, ${exact(output)} out`,
          "Cache miss": turn.cold,
          Digest: <code>{turn.digest}</code>,
        }}
      />
      <Loaded from={seen}>
        {({ body, kept }) => {
          const { messages = [], ...rest } = body as { messages?: Message[] };
          const draw = (message: Message, open: boolean) => (
            <Fold
              open={open && message.role !== "system"}
              summary={
                <>
                  <strong>{message.role}</strong>
                  <span class="clip muted">{printable(textOf(message).slice(0, 200))}</span>
                </>
              }
            >
              <Code text={textOf(message)} />
            </Fold>
          );
          return (
            <div class="stack tight">
              <Fold summary={<span class="muted">Tools and parameters</span>}>
                <Code text={asText(rest)} />
              </Fold>
              {kept > 0 && (
                <Fold
                  summary={
                    <span class="muted">{count(kept, "message")} as in the turn before</span>
                  }
                >
                  {messages.slice(0, kept).map((it) => draw(it, false))}
                </Fold>
              )}
              {messages.slice(kept).map((it) => draw(it, true))}
            </div>
          );
        }}
      </Loaded>
    </Card>
  );
}
