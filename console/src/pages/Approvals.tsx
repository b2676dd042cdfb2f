import { useEffect, useState } from "preact/hooks";
import { api, data } from "../api/client";
import { useLoad } from "../hooks";
import { Approval } from "../session/Approval";
import { Choice, Page } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { useViewer } from "../viewer";

const STATES = ["pending", "allowed", "denied", "lapsed"] as const;

export function Approvals() {
  const { approvals, has } = useViewer();
  const [state, setState] = useState<(typeof STATES)[number]>("pending");
  const past = useLoad(
    async () =>
      state === "pending" ? [] : data(api.GET("/v1/approvals", { params: { query: { state } } })),
    [state],
  );
  useEffect(approvals.reload, []);
  return (
    <Page
      title="Approvals"
      about={`Actions that policy has held back, in ${has("approver") ? "all of the tenant's" : "your"} sessions.`}
      actions={<Choice label="State" options={STATES} value={state} set={setState} />}
    >
      <Loaded from={state === "pending" ? approvals : past}>
        {(list) => {
          if (!list.length)
            return state === "pending" ? (
              <Empty title="Nothing is waiting">New requests appear here by themselves.</Empty>
            ) : (
              <Empty title={`None ${state}`} />
            );
          // A new request must not slide in under the pointer, so the oldest comes first.
          const ordered =
            state === "pending"
              ? list.toSorted((a, b) => Date.parse(a.asked) - Date.parse(b.asked))
              : list;
          return ordered.map((it) => <Approval key={it.id} approval={it} linked />);
        }}
      </Loaded>
    </Page>
  );
}
