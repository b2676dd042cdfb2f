import {
  BuildingComplex,
  ChartColumn,
  CircleUser,
  Cpu,
  Inbox,
  KeyRound,
  Layers,
  LogOut,
  Menu,
  Plug,
  ScrollText,
  ShieldCheck,
  Users,
  type LucideIcon,
} from "lucide-preact";
import type { ComponentChildren, ComponentType } from "preact";
import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import { Access } from "./admin/Access";
import { People } from "./admin/People";
import { Tenants } from "./admin/Tenants";
import { api, data, type Role, type Schemas } from "./api/client";
import { useAction, useLoad, useRoute } from "./hooks";
import { Account } from "./pages/Account";
import { Approvals } from "./pages/Approvals";
import { Audit } from "./pages/Audit";
import { Mcp, Models } from "./pages/Models";
import { NewSession } from "./pages/NewSession";
import { Policy } from "./pages/Policy";
import { Sessions } from "./pages/Sessions";
import { Usage } from "./pages/Usage";
import { Session } from "./session/Session";
import { Page } from "./ui/parts";
import { Empty, Failure } from "./ui/states";
import { ROLES, useViewer, ViewerContext } from "./viewer";

type Place = [path: string, label: string, icon: LucideIcon, page: ComponentType, roles: Role[]];

const GROUPS: Record<string, Place[]> = {
  Work: [
    ["sessions", "Sessions", Layers, Sessions, ROLES],
    ["approvals", "Approvals", Inbox, Approvals, ["developer", "approver"]],
  ],
  Oversight: [
    ["usage", "Usage", ChartColumn, Usage, ROLES],
    ["audit", "Audit log", ScrollText, Audit, ["auditor", "admin"]],
    ["policy", "Policy", ShieldCheck, Policy, ROLES],
  ],
  Resources: [
    ["models", "Models", Cpu, Models, ROLES],
    ["mcp", "MCP servers", Plug, Mcp, ["developer", "auditor", "admin"]],
  ],
  Administration: [
    ["tenants", "Tenants", BuildingComplex, Tenants, ["admin"]],
    ["people", "People", Users, People, ["admin"]],
    ["access", "Tokens and secrets", KeyRound, Access, ["admin"]],
  ],
};

export function Shell({ me, refresh }: { me: Schemas["Me"]; refresh(): void }) {
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  const [warning, warn] = useState<Error>();
  const place = route.slice(0, 2).join("/");
  const has = (...anyOf: Role[]) => anyOf.some((role) => me.roles.includes(role));
  const people = useLoad(() => data(api.GET("/v1/people")), [], 60_000);
  const approvals = useLoad(
    async () => (has("developer", "approver") ? data(api.GET("/v1/approvals")) : []),
    [],
    4000,
  );
  const nameOf = (actor: string) => {
    const id = actor.replace(/^user:/, "");
    return people.value?.find((it) => it.id === id)?.name ?? id;
  };
  useEffect(() => {
    if (!main.current?.contains(document.activeElement)) main.current?.focus();
  }, [place]);
  const viewer = {
    me,
    has,
    nameOf,
    warn,
    approvals,
    people: people.value ?? [],
    refresh() {
      refresh();
      people.reload();
    },
  };
  return (
    <ViewerContext.Provider value={viewer}>
      <div class="shell">
        <Sidebar current={route[0] ?? "sessions"} skip={() => main.current?.focus()} />
        <main ref={main} tabIndex={0} key={place}>
          <Contained>{pageAt(route, has)}</Contained>
        </main>
        {warning && (
          <div class="notice bad toast" role="alert">
            {warning.message}
            <button onClick={() => warn(undefined)}>Dismiss</button>
          </div>
        )}
      </div>
    </ViewerContext.Provider>
  );
}

function pageAt([path = "sessions", id, ...rest]: string[], has: (...roles: Role[]) => boolean) {
  if (path === "sessions" && id) return <Session id={id} route={rest} />;
  if (path === "new" && has("developer")) return <NewSession />;
  if (path === "account") return <Account />;
  const [, , , Found, roles = []] =
    Object.values(GROUPS)
      .flat()
      .find((it) => it[0] === path) ?? [];
  if (Found && has(...roles)) return <Found />;
  return (
    <Page title="Not available">
      <Empty title="There is no such page for your roles">
        Go back to <a href="#/sessions">your sessions</a>.
      </Empty>
    </Page>
  );
}

/** A page that cannot be drawn leaves the rest usable. */
function Contained({ children }: { children: ComponentChildren }) {
  const [error, retry] = useErrorBoundary();
  return error ? (
    <Page title="This page failed">
      <Failure error={error} retry={retry} />
    </Page>
  ) : (
    <>{children}</>
  );
}

function Sidebar({ current, skip }: { current: string; skip(): void }) {
  const { me, has, approvals } = useViewer();
  const [open, setOpen] = useState(false);
  const leaving = useAction();
  async function signOut() {
    await api.DELETE("/v1/auth/session");
    // Nothing of this person's, such as a draft, stays in the page for the next.
    location.reload();
  }
  const waiting = approvals.value?.length ?? 0;
  const link = (path: string, label: string, Icon: LucideIcon) => (
    <a key={path} href={`#/${path}`} aria-current={path === current ? "page" : undefined}>
      <Icon />
      <span class="clip">{label}</span>
      {path === "approvals" && waiting > 0 && <span class="badge warn">{waiting}</span>}
    </a>
  );
  return (
    <header class="sidebar">
      <button class="skip" onClick={skip}>
        Skip to content
      </button>
      <div class="brand">
        <img src="icon.svg" alt="" />
        <strong>Abhed</strong>
        <span class="badge clip" title="Your tenant">
          {me.user.tenant}
        </span>
        <button
          class="menu quiet"
          aria-label="Menu"
          aria-expanded={open}
          onClick={() => setOpen(!open)}
        >
          <Menu />
        </button>
      </div>
      <nav aria-label="Main" class={open ? "open" : ""} onClick={() => setOpen(false)}>
        {Object.entries(GROUPS).map(([group, places]) => {
          const offered = places.filter((it) => has(...it[4]));
          return (
            offered.length > 0 && (
              <div key={group}>
                <p>{group}</p>
                {offered.map(([path, label, icon]) => link(path, label, icon))}
              </div>
            )
          );
        })}
        <div class="foot">
          {link("account", me.user.name, CircleUser)}
          <button onClick={() => leaving.run(signOut)}>
            <LogOut /> Sign out
          </button>
          <Failure error={leaving.error} />
        </div>
      </nav>
    </header>
  );
}
