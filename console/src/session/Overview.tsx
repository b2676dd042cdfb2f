import { api, data, type Schemas } from "../api/client";
import { useLoad } from "../hooks";
import { exact, printable, words } from "../text";
import { Markdown } from "../ui/Markdown";
import { Facts, Time } from "../ui/parts";
import { useViewer } from "../viewer";
import type { History } from "./history";

export function Overview({
  id,
  history: { plan, setup },
  detail: { session, subagents },
}: {
  id: string;
  history: History;
  detail: Schemas["SessionDetail"];
}) {
  const { nameOf } = useViewer();
  return (
    <div class="overview">
      <section>
        <h2>Plan</h2>
        {plan ? <Markdown text={plan} /> : <p class="muted">No plan yet.</p>}
      </section>
      <section>
        <h2>Agents</h2>
        <ul class="tree">
          <Agent id={session.id} current={id} all={subagents} stamp={session.updated} />
        </ul>
      </section>
      <section>
        <h2>Details</h2>
        <Facts
          of={{
            Owner: nameOf(session.owner),
            Model: setup?.model ?? session.model,
            Mode: setup && words(setup.mode),
            Sandbox: setup && words(setup.sandbox),
            "Ran on": words(session.origin),
            Repository: session.remote,
            Tokens: exact(session.tokens),
            Started: <Time at={session.created} />,
            ID: <code>{id}</code>,
          }}
        />
      </section>
    </div>
  );
}

function Agent({ id, ...tree }: { id: string; current: string; all: string[]; stamp: string }) {
  const children = tree.all.filter((it) => it.slice(0, it.lastIndexOf(".")) === id);
  return (
    <li>
      <a
        class="clip"
        href={`#/sessions/${id}`}
        aria-current={id === tree.current ? "true" : undefined}
      >
        {id.includes(".") ? <Job id={id} stamp={tree.stamp} /> : "Main agent"}
      </a>
      {children.length > 0 && (
        <ul>
          {children.map((it) => (
            <Agent key={it} id={it} {...tree} />
          ))}
        </ul>
      )}
    </li>
  );
}

const jobs = new Map<string, string>();

/** A subagent is known by its prompt, which may not be written yet when it is first listed. */
function Job({ id, stamp }: { id: string; stamp: string }) {
  useLoad(async () => {
    if (jobs.has(id)) return;
    const opening = await data(
      api.GET("/v1/sessions/{id}/events", { params: { path: { id }, query: { limit: 12 } } }),
    );
    const prompt = opening.find((it) => it.type === "prompt");
    if (prompt) jobs.set(id, printable(prompt.text.slice(0, 200)));
  }, [id, stamp]);
  return <>{jobs.get(id) ?? `Subagent ${id.split(".").at(-1)}`}</>;
}
