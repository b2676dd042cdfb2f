import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { api, data, inTenant, type Role, type Schemas } from "../api/client";
import { useLoad } from "../hooks";
import { words } from "../text";
import { Ask, Dialog, Field, type Values } from "../ui/forms";
import { Card, Page, Table, Time } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { ROLES, useViewer } from "../viewer";
import { RoleChecks } from "./People";
import { TenantPicker } from "./Tenants";

export function Access() {
  const [tenant, setTenant] = useState(useViewer().me.user.tenant);
  const users = useLoad(
    () => data(api.GET("/v1/tenants/{tenant}/users", inTenant(tenant))),
    [tenant],
  );
  return (
    <Page title="Tokens and secrets" actions={<TenantPicker value={tenant} set={setTenant} />}>
      <Loaded from={users}>
        {(people) => (
          <>
            <Tokens
              roles={ROLES}
              list={() => data(api.GET("/v1/tenants/{tenant}/tokens", inTenant(tenant)))}
              issue={(body, form) =>
                data(
                  api.POST("/v1/tenants/{tenant}/tokens", {
                    ...inTenant(tenant),
                    body: { ...body, user: form.text("user") },
                  }),
                )
              }
              revoke={(id) =>
                api.DELETE("/v1/tenants/{tenant}/tokens/{id}", { params: { path: { tenant, id } } })
              }
            >
              <Field label="For" hint="People with single sign-on make their own.">
                <select name="user" required>
                  {people
                    .filter((it) => !it.id.includes(":"))
                    .map((it) => (
                      <option value={it.id}>{it.name}</option>
                    ))}
                </select>
              </Field>
            </Tokens>
            <Secrets
              noun="secret"
              about="Environment variables for the commands of every session. They are masked in the record."
              list={() => data(api.GET("/v1/tenants/{tenant}/secrets", inTenant(tenant)))}
              put={(form) =>
                api.PUT("/v1/tenants/{tenant}/secrets/{name}", {
                  params: { path: { tenant, name: form.text("name") } },
                  body: { value: form.text("value") },
                })
              }
              remove={(name) =>
                api.DELETE("/v1/tenants/{tenant}/secrets/{name}", {
                  params: { path: { tenant, name } },
                })
              }
            >
              <Field label="Name" hint="Capitals, digits and underscores.">
                <input name="name" class="mono" required pattern="[A-Z][A-Z0-9_]*" />
              </Field>
              <Field label="Value">
                <input name="value" type="password" required autocomplete="new-password" />
              </Field>
            </Secrets>
          </>
        )}
      </Loaded>
    </Page>
  );
}

interface TokensProps {
  roles: Role[];
  list(): Promise<Schemas["Token"][]>;
  issue(body: Schemas["NewToken"], form: Values): Promise<Schemas["IssuedToken"]>;
  revoke(id: string): Promise<unknown>;
  /** More fields for a new one. */
  children?: ComponentChildren;
}

export function Tokens({ roles, list, issue, revoke, children }: TokensProps) {
  const { nameOf } = useViewer();
  const tokens = useLoad(list);
  const [secret, setSecret] = useState("");
  async function create(form: Values) {
    const body = {
      label: form.text("label"),
      days: form.number("days") ?? undefined,
      roles: form.all<Role>("roles"),
    };
    setSecret((await issue(body, form)).secret);
    tokens.reload();
  }
  return (
    <Card
      title="Tokens"
      about="For the API, the command line, and browsers that are signed in."
      actions={
        <Ask label="New token" verb="Create" primary submit={create}>
          {children}
          <Field label="Label">
            <input name="label" required />
          </Field>
          <Field label="Days until it expires">
            <input name="days" type="number" min={1} placeholder="30" />
          </Field>
          <RoleChecks legend="Roles, of those that its owner has" offered={roles} held={roles} />
        </Ask>
      }
    >
      {secret && (
        <Dialog title="Copy your token" close={() => setSecret("")}>
          <div class="stack">
            <Field label="Token" hint="It is shown only this once.">
              <input
                class="mono"
                readOnly
                value={secret}
                onFocus={(event) => event.currentTarget.select()}
              />
            </Field>
            <div class="row end">
              {navigator.clipboard && (
                <button onClick={() => navigator.clipboard.writeText(secret)}>Copy</button>
              )}
              <button class="primary" onClick={() => setSecret("")}>
                Done
              </button>
            </div>
          </div>
        </Dialog>
      )}
      <Loaded from={tokens}>
        {(rows) => (
          <Table
            rows={rows}
            empty={<Empty title="No tokens" />}
            columns={{
              Label: (it) => (
                <strong>
                  {it.kind === "browser" ? `Browser sign-in (${it.label})` : it.label}
                </strong>
              ),
              Owner: (it) => nameOf(it.owner),
              Roles: (it) => it.roles.map(words).join(", "),
              Expires: (it) => <Time at={it.expires} />,
              Actions: (it) => (
                <Ask
                  label="Revoke"
                  title={`Revoke ${it.label}?`}
                  verb="Revoke"
                  danger
                  submit={() => revoke(it.id).then(tokens.reload)}
                >
                  <p>Whatever uses it will be signed out.</p>
                </Ask>
              ),
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}

interface SecretsProps {
  noun: string;
  about: string;
  list(): Promise<Schemas["SecretInfo"][]>;
  put(form: Values): Promise<unknown>;
  remove(name: string): Promise<unknown>;
  /** The fields of a new one. */
  children: ComponentChildren;
}

export function Secrets({ noun, about, list, put, remove, children }: SecretsProps) {
  const secrets = useLoad(list);
  return (
    <Card
      title={`${words(noun)}s`}
      about={about}
      actions={
        <Ask label={`Add ${noun}`} verb="Save" submit={(form) => put(form).then(secrets.reload)}>
          {children}
        </Ask>
      }
    >
      <Loaded from={secrets}>
        {(rows) => (
          <Table
            rows={rows}
            empty={<Empty title={`No ${noun}s`} />}
            columns={{
              Name: (it) => <code>{it.name}</code>,
              Updated: (it) => <Time at={it.updated} />,
              Actions: (it) => (
                <Ask
                  label="Delete"
                  title={`Delete ${it.name}?`}
                  verb="Delete"
                  danger
                  submit={() => remove(it.name).then(secrets.reload)}
                >
                  <p>Its value cannot be recovered.</p>
                </Ask>
              ),
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}
