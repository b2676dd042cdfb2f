import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { api, byId, type Schemas } from "../api/client";
import { useAction } from "../hooks";
import { LongList } from "../ui/LongList";
import { Markdown } from "../ui/Markdown";
import { Empty, Failure } from "../ui/states";
import { Approval } from "./Approval";
import type { History } from "./history";
import { RowView } from "./rows";

const NEAR_END_PX = 60;

export function Conversation({
  id,
  history,
  detail: { session, approvals },
  driving,
}: {
  id: string;
  history: History;
  detail: Schemas["SessionDetail"];
  driving: boolean;
}) {
  const scroller = useRef<HTMLDivElement>(null);
  const [behind, setBehind] = useState(false);
  const place = useRef({ following: true, top: 0 }).current;
  const toEnd = () => {
    const it = scroller.current!;
    it.scrollTop = it.scrollHeight;
    place.top = it.scrollTop;
  };
  useLayoutEffect(() => {
    const watcher = new ResizeObserver(() => place.following && toEnd());
    watcher.observe(scroller.current!);
    watcher.observe(scroller.current!.firstElementChild!);
    toEnd();
    return () => watcher.disconnect();
  }, []);
  function scrolled() {
    // Growth moves the end away too, so only going up counts as leaving it.
    const { scrollTop, scrollHeight, clientHeight } = scroller.current!;
    place.following =
      scrollHeight - scrollTop - clientHeight < NEAR_END_PX ||
      (place.following && scrollTop >= place.top);
    place.top = scrollTop;
    setBehind(!place.following);
  }
  const { rows, live } = history;
  const working =
    ["running", "queued"].includes(session.status) &&
    (id === session.id || rows.at(-1)?.type !== "stopped");
  return (
    <div class="conversation">
      <div
        class="scroller"
        ref={scroller}
        onScroll={scrolled}
        tabIndex={0}
        role="region"
        aria-label="Conversation"
      >
        <div class="transcript">
          {!rows.length && !working && <Empty title="Nothing has been said yet" />}
          <LongList rows={rows} draw={(row) => <RowView key={row.seq} row={row} />} />
          <div class="block">
            {live.reasoning && !live.text && (
              <p class="muted thinking">{live.reasoning.slice(-400)}</p>
            )}
            {live.text && <Markdown text={live.text} />}
            {approvals
              .filter((it) => id === session.id || it.agent === id)
              .map((it) => (
                <Approval key={it.id} approval={it} />
              ))}
            {working && (
              <p class="working">{session.status === "queued" ? "Waiting to start" : "Working"}</p>
            )}
          </div>
        </div>
      </div>
      <div class="dock">
        {behind && (
          <button
            class="latest"
            onClick={() => {
              place.following = true;
              toEnd();
            }}
          >
            Jump to latest
          </button>
        )}
        {driving && <Composer session={session} />}
      </div>
    </div>
  );
}

/** Unsent text outlasts a look at another page. */
const drafts = new Map<string, string>();

function Composer({ session: { id, status, reason } }: { session: Schemas["SessionInfo"] }) {
  const [text, setText] = useState(drafts.get(id) ?? "");
  const [steered, setSteered] = useState(false);
  const { busy, error, run } = useAction();
  const idle = status === "idle";
  const write = (value: string) => {
    drafts.set(id, value);
    setText(value);
    setSteered(false);
  };
  const say = () =>
    text.trim() &&
    run(async () => {
      await api.POST("/v1/sessions/{id}/steer", { ...byId(id), body: { text } });
      if (drafts.get(id) === text) write("");
      setSteered(!idle);
    });
  return (
    <>
      <Failure error={error} />
      <div class="composer">
        <textarea
          aria-label="Message"
          rows={2}
          value={text}
          placeholder={idle ? "Give the next task…" : "Steer the agent while it works…"}
          onInput={(event) => write(event.currentTarget.value)}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
            event.preventDefault();
            say();
          }}
        />
        <div class="row end nowrap">
          <small class="grow clip" role="status">
            {steered && !idle ? (
              "Sent. The agent reads it after its current step."
            ) : (
              <span class="keys">Shift+Enter for a new line</span>
            )}
          </small>
          {!idle && (
            <button onClick={() => run(() => api.POST("/v1/sessions/{id}/interrupt", byId(id)))}>
              Interrupt
            </button>
          )}
          {idle && reason && reason !== "completed" && (
            <button onClick={() => run(() => api.POST("/v1/sessions/{id}/resume", byId(id)))}>
              Resume
            </button>
          )}
          <button class="primary" disabled={!text.trim()} aria-busy={busy} onClick={say}>
            {idle ? "Send" : "Steer"}
          </button>
        </div>
      </div>
    </>
  );
}
