import { api, data, inTenant, type Schemas } from "../api/client";
import { useLoad } from "../hooks";
import { amount } from "../text";
import { Ask, Check, Field, type Values } from "../ui/forms";
import { Page, Table, Time } from "../ui/parts";
import { Loaded } from "../ui/states";
import { useViewer } from "../viewer";

const QUOTAS: [keyof Schemas["Quotas"], string][] = [
  ["tokens_per_day", "Tokens a day"],
  ["user_tokens_per_day", "Tokens a day, per person"],
  ["running_sessions", "Running sessions"],
  ["user_running_sessions", "Running sessions, per person"],
  ["user_requests_per_day", "Requests a day, per person"],
];

/** Only the organisation's admins have a choice. */
export function TenantPicker({ value, set }: { value: string; set(tenant: string): void }) {
  const { me } = useViewer();
  const { value: tenants = [] } = useLoad(async () =>
    me.operator ? data(api.GET("/v1/tenants")) : [],
  );
  if (tenants.length < 2) return null;
  return (
    <select aria-label="Tenant" value={value} onChange={(event) => set(event.currentTarget.value)}>
      {tenants.map((it) => (
        <option value={it.tenant}>{it.tenant}</option>
      ))}
    </select>
  );
}

export function Tenants() {
  const { me, refresh } = useViewer();
  const tenants = useLoad(() => data(api.GET("/v1/tenants")));
  async function change(tenant: Schemas["Tenant"], form: Values) {
    const body: Schemas["TenantChange"] = { self_approval: form.has("self_approval") };
    if (form.text("policy") !== tenant.policy) body.policy = form.text("policy");
    if (me.operator) {
      body.remotes = form.text("remotes").split(/\s+/).filter(Boolean);
      body.quotas = Object.fromEntries(QUOTAS.map(([name]) => [name, form.number(name)]));
    }
    await api.PATCH("/v1/tenants/{tenant}", { ...inTenant(tenant.tenant), body });
    tenants.reload();
    refresh();
  }
  return (
    <Page
      title="Tenants"
      about="Each has its own people, sessions, policy and keys."
      actions={
        me.operator && (
          <Ask
            label="New tenant"
            verb="Create"
            primary
            submit={(form) =>
              api
                .POST("/v1/tenants", { body: { tenant: form.text("tenant") } })
                .then(tenants.reload)
            }
          >
            <Field
              label="Name"
              hint="Lower-case letters, digits and hyphens. It cannot be changed."
            >
              <input name="tenant" required pattern="[a-z][a-z0-9\-]{0,39}" />
            </Field>
          </Ask>
        )
      }
    >
      <Loaded from={tenants}>
        {(rows) => (
          <Table
            rows={rows}
            columns={{
              Tenant: (it) => <strong>{it.tenant}</strong>,
              "Tokens a day": ({ quotas: { tokens_per_day: most } }) =>
                most === null ? "No limit" : amount(most),
              Approvals: (it) => (it.self_approval ? "Owner or approver" : "Another person"),
              Remotes: (it) => it.remotes.join(", ") || "None",
              Created: (it) => <Time at={it.created} />,
              Actions: (it) => (
                <Ask
                  label="Edit"
                  title={`Edit ${it.tenant}`}
                  verb="Save"
                  submit={(form) => change(it, form)}
                >
                  <Check
                    name="self_approval"
                    on={it.self_approval}
                    label="People may approve actions in their own sessions"
                  />
                  {me.operator && (
                    <>
                      <div class="halves">
                        {QUOTAS.map(([name, label]) => (
                          <Field key={name} label={label}>
                            <input
                              name={name}
                              type="number"
                              min={0}
                              placeholder="No limit"
                              defaultValue={String(it.quotas[name] ?? "")}
                            />
                          </Field>
                        ))}
                      </div>
                      <Field label="Allowed git remotes" hint="One URL a line.">
                        <textarea
                          name="remotes"
                          class="mono"
                          rows={2}
                          defaultValue={it.remotes.join("\n")}
                        />
                      </Field>
                    </>
                  )}
                  <Field label="Policy">
                    <textarea
                      name="policy"
                      class="mono"
                      rows={4}
                      spellcheck={false}
                      defaultValue={it.policy}
                    />
                  </Field>
                </Ask>
              ),
            }}
          />
        )}
      </Loaded>
    </Page>
  );
}
