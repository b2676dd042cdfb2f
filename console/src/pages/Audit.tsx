import { useState } from "preact/hooks";
import { api, BASE, data } from "../api/client";
import { useLoad } from "../hooks";
import { Erase } from "../session/Integrity";
import { asText, count, moment, printable } from "../text";
import { Code, Fold } from "../ui/Code";
import { Badge, Page, Pager, Table } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { useViewer } from "../viewer";

const PAGE = 100;

export function Audit() {
  const { has, nameOf } = useViewer();
  const [cursors, setCursors] = useState<number[]>([]);
  const query = { before: cursors.at(-1), limit: PAGE };
  const log = useLoad(() => data(api.GET("/v1/audit", { params: { query } })), [query]);
  const chain = useLoad(() => data(api.GET("/v1/audit/chain")));
  return (
    <Page
      title="Audit log"
      about="Sign-ins, changes, approvals, and what auditors have read."
      actions={
        <>
          {has("admin") && <Erase done={log.reload} />}
          {has("auditor") && (
            <a class="button primary" href={`${BASE}v1/audit/export`} download>
              Export everything
            </a>
          )}
        </>
      }
    >
      <Loaded from={chain}>
        {(it) => (
          <div class={`notice ${it.whole ? "good" : "bad"}`} role="status">
            {it.whole
              ? `The chain verifies: ${count(it.events, "event")}.`
              : `The chain is broken. ${it.problem}`}
          </div>
        )}
      </Loaded>
      <Loaded from={log}>
        {(entries) => (
          <>
            <Table
              rows={entries.filter((it) => it.type === "note")}
              empty={<Empty title="Nothing is on record" />}
              columns={{
                Event: (it) => (
                  <Fold key={it.seq} summary={printable(it.text)}>
                    <Code text={asText({ seq: it.seq, ...it.data })} />
                  </Fold>
                ),
                Kind: (it) => <Badge of={it.kind} />,
                By: (it) => nameOf(it.actor),
                Time: (it) => <time dateTime={it.time}>{moment(it.time)}</time>,
              }}
            />
            <Pager cursors={cursors} set={setCursors} next={entries[PAGE - 1]?.seq} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
