import { api, byId, data, type Schemas } from "../api/client";
import { go, useAction, useTitle } from "../hooks";
import { printable } from "../text";
import { Ask, Check } from "../ui/forms";
import { Page, Status } from "../ui/parts";
import { Failure, Skeleton } from "../ui/states";
import { useViewer } from "../viewer";
import { Changes } from "./Changes";
import { Conversation } from "./Conversation";
import { useHistory } from "./history";
import { Integrity } from "./Integrity";
import { Overview } from "./Overview";
import { Replay } from "./Replay";

const TABS = {
  "": "Conversation",
  overview: "Overview",
  changes: "Changes",
  replay: "Replay",
  record: "Record",
};

export function Session({ id, route: [tab = "", at] }: { id: string; route: string[] }) {
  const { me, has } = useViewer();
  const history = useHistory(id);
  const action = useAction();
  const { detail, error } = history;
  const title = printable(detail?.session.title || "Untitled session");
  useTitle(title);
  if (error)
    return (
      <Page title="Session">
        <Failure error={error} />
      </Page>
    );
  const reconnecting = history.drops > 1 && (
    <div class="notice warn" role="status">
      The connection was lost. Reconnecting…
    </div>
  );
  if (!detail)
    return (
      <div class="page stack">
        {reconnecting}
        <Skeleton />
      </div>
    );

  const { session } = detail;
  const root = id === session.id;
  const owned = root && has("developer") && session.owner === me.user.id;
  const live = session.origin === "server" && !session.erased;
  const fork = async () =>
    go(`sessions/${(await data(api.POST("/v1/sessions/{id}/fork", byId(id)))).id}`);
  const overview = <Overview id={id} history={history} detail={detail} />;
  return (
    <div class="session">
      <div class="session-head">
        <div class="heading">
          <div class="row nowrap">
            <h1 class="clip" title={title}>
              {root ? (
                title
              ) : (
                <>
                  <a href={`#/sessions/${session.id}`}>{title}</a> / Subagent
                </>
              )}
            </h1>
            <span role="status">{root && <Status session={session} />}</span>
          </div>
          <div class="row">
            {owned && <Share detail={detail} />}
            {root && live && has("developer") && (
              <button
                disabled={session.status !== "idle"}
                aria-busy={action.busy}
                onClick={() => action.run(fork)}
              >
                Fork
              </button>
            )}
          </div>
        </div>
        <nav class="tabs" aria-label="Session">
          {Object.entries(TABS).map(([path, label]) => (
            <a
              key={path}
              class={`to-${path}`}
              href={`#/sessions/${id}/${path}`}
              aria-current={path === tab ? "page" : undefined}
            >
              {label}
            </a>
          ))}
        </nav>
      </div>
      {reconnecting}
      <Failure error={action.error} />
      {tab === "replay" ? (
        <Replay id={id} history={history} at={Number(at)} />
      ) : tab === "changes" ? (
        <Changes detail={detail} owned={owned && live} />
      ) : tab === "record" ? (
        <Integrity session={session} />
      ) : tab === "overview" ? (
        <div class="scroller" tabIndex={0}>
          <div class="page">{overview}</div>
        </div>
      ) : (
        <div class="split">
          <Conversation id={id} history={history} detail={detail} driving={owned && live} />
          <aside aria-label="Overview" tabIndex={0}>
            {overview}
          </aside>
        </div>
      )}
    </div>
  );
}

function Share({ detail: { session, readers } }: { detail: Schemas["SessionDetail"] }) {
  const { people, me, nameOf } = useViewer();
  const others = new Set(
    [...people.map((it) => it.id), ...readers].filter((it) => it !== me.user.id && it !== "*"),
  );
  return (
    <Ask
      label="Share"
      title="Who can read this session"
      verb="Save"
      submit={(form) =>
        api.PUT("/v1/sessions/{id}/readers", {
          ...byId(session.id),
          body: { readers: form.all("readers") },
        })
      }
    >
      {["*", ...others].map((id) => (
        <Check
          key={id}
          name="readers"
          value={id}
          on={readers.includes(id)}
          label={id === "*" ? `Everyone in ${me.user.tenant}` : nameOf(id)}
        />
      ))}
    </Ask>
  );
}
