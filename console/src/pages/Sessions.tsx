import { Plus } from "lucide-preact";
import { useState } from "preact/hooks";
import { api, data, type Schemas } from "../api/client";
import { useLoad } from "../hooks";
import { amount, printable, words } from "../text";
import { Choice, Page, Pager, Status, Table, Time } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { useViewer } from "../viewer";

const PAGE = 50;
const STATUSES = ["queued", "running", "waiting", "idle"] as const;
type Scope = "mine" | "shared" | "all";
interface Filter {
  q: string;
  scope: Scope;
  status?: Schemas["SessionInfo"]["status"];
  owner?: string;
}

export function Sessions() {
  const { has, nameOf, people } = useViewer();
  const scopes: Scope[] = has("auditor") ? ["mine", "shared", "all"] : ["mine", "shared"];
  const [filter, setFilter] = useState<Filter>({
    q: "",
    scope: has("developer") ? "mine" : has("auditor") ? "all" : "shared",
  });
  const [cursors, setCursors] = useState<string[]>([]);
  const change = (part: Partial<Filter>) => {
    setFilter({ ...filter, ...part });
    setCursors([]);
  };
  const query = { ...filter, before: cursors.at(-1), limit: PAGE };
  // Each search of all sessions goes on record, so that one is not repeated unasked.
  const sessions = useLoad(
    () => data(api.GET("/v1/sessions", { params: { query } })),
    [query],
    filter.scope === "all" ? 0 : 5000,
  );
  const empty =
    filter.q || filter.status || filter.owner ? (
      <Empty title="No session matches">Try fewer words, or another filter.</Empty>
    ) : (
      <Empty title="No sessions yet">
        {filter.scope === "mine" && has("developer") ? (
          <>
            <a href="#/new">Start one</a> on a repository or an upload.
          </>
        ) : (
          "Sessions that you may read will appear here."
        )}
      </Empty>
    );
  return (
    <Page
      title="Sessions"
      actions={
        has("developer") && (
          <a class="button primary" href="#/new">
            <Plus /> New session
          </a>
        )
      }
    >
      <form
        class="row"
        role="search"
        onSubmit={(event) => {
          event.preventDefault();
          change({ q: String(new FormData(event.currentTarget).get("q")) });
        }}
      >
        <input
          class="grow"
          type="search"
          name="q"
          aria-label="Search sessions"
          maxLength={300}
          placeholder="Search prompts, replies, commands and paths"
          onInput={(event) => event.currentTarget.value || change({ q: "" })}
        />
        <button>Search</button>
        <select
          aria-label="Status"
          onChange={(event) =>
            change({ status: STATUSES.find((it) => it === event.currentTarget.value) })
          }
        >
          <option value="">Any status</option>
          {STATUSES.map((it) => (
            <option value={it}>{words(it)}</option>
          ))}
        </select>
        {filter.scope !== "mine" && (
          <select
            aria-label="Owner"
            value={filter.owner ?? ""}
            onChange={(event) => change({ owner: event.currentTarget.value || undefined })}
          >
            <option value="">Any owner</option>
            {people.map((it) => (
              <option value={it.id}>{it.name}</option>
            ))}
          </select>
        )}
        <Choice
          label="Whose sessions"
          options={scopes}
          value={filter.scope}
          set={(scope) => change({ scope, owner: undefined })}
        />
      </form>
      <Loaded from={sessions}>
        {(rows) => (
          <>
            <Table
              rows={rows}
              empty={empty}
              columns={{
                Session: (it) => (
                  <>
                    <a class="name" href={`#/sessions/${it.id}`}>
                      {printable(it.title) || "Untitled session"}
                    </a>
                    <small>
                      {it.forked_from && "Fork "}
                      {it.origin === "laptop" ? "Reported from a laptop" : it.remote}
                    </small>
                  </>
                ),
                Status: (it) => <Status session={it} />,
                Owner: (it) => nameOf(it.owner),
                Model: (it) => <code>{it.model}</code>,
                Tokens: (it) => amount(it.tokens),
                Updated: (it) => <Time at={it.updated} />,
              }}
            />
            <Pager cursors={cursors} set={setCursors} next={rows[PAGE - 1]?.created} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
