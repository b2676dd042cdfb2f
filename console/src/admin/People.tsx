import { useState } from "preact/hooks";
import { api, data, inTenant, type Role, type Schemas } from "../api/client";
import { useLoad } from "../hooks";
import { words } from "../text";
import { Ask, Check, Field } from "../ui/forms";
import { Badge, Page, Table } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { ROLES, useViewer } from "../viewer";
import { TenantPicker } from "./Tenants";

const POWERS: Record<Role, string> = {
  viewer: "reads sessions shared with them",
  developer: "starts and drives sessions",
  approver: "answers everyone's approvals",
  auditor: "reads and exports every session",
  admin: "manages people, tokens and policy",
};

export function RoleChecks({
  legend,
  offered,
  held,
}: {
  legend: string;
  offered: Role[];
  held: Role[];
}) {
  return (
    <fieldset>
      <legend>{legend}</legend>
      {offered.map((it) => (
        <Check
          key={it}
          name="roles"
          value={it}
          on={held.includes(it)}
          label={`${words(it)}: ${POWERS[it]}`}
        />
      ))}
    </fieldset>
  );
}

export function People() {
  const { me, refresh } = useViewer();
  const [tenant, setTenant] = useState(me.user.tenant);
  const users = useLoad(
    () => data(api.GET("/v1/tenants/{tenant}/users", inTenant(tenant))),
    [tenant],
  );
  async function put(id: string, body: Schemas["UserChange"]) {
    await api.PUT("/v1/tenants/{tenant}/users/{id}", { params: { path: { tenant, id } }, body });
    users.reload();
    refresh();
  }
  async function add(id: string, body: Schemas["UserChange"]) {
    if (users.value?.some((it) => it.id === id))
      throw new Error(`${id} exists. Edit them instead.`);
    await put(id, body);
  }
  return (
    <Page
      title="People"
      about="With single sign-on, the provider's groups set a person's roles."
      actions={
        <>
          <TenantPicker value={tenant} set={setTenant} />
          <Ask
            label="Add person"
            verb="Add"
            primary
            submit={(form) =>
              add(form.text("id"), { name: form.optional("name"), roles: form.all("roles") })
            }
          >
            <Field label="User ID">
              <input name="id" required autocomplete="off" />
            </Field>
            <Field label="Name">
              <input name="name" autocomplete="off" />
            </Field>
            <RoleChecks legend="Roles" offered={ROLES} held={["developer"]} />
          </Ask>
        </>
      }
    >
      <Loaded from={users}>
        {(rows) => (
          <Table
            rows={rows}
            empty={<Empty title="Nobody yet">Add a person, then issue them a token.</Empty>}
            columns={{
              Person: (it) => (
                <>
                  <strong>{it.name}</strong>
                  {it.id !== it.name && <small>{it.id}</small>}
                </>
              ),
              Roles: (it) => (
                <span class="row">
                  {it.roles.map((role) => (
                    <Badge of={role} />
                  ))}
                </span>
              ),
              State: (it) => <Badge of={it.disabled ? "disabled" : "active"} />,
              Actions: (it) => {
                const local = !it.id.includes(":");
                return (
                  <Ask
                    label="Edit"
                    title={`Edit ${it.name}`}
                    verb="Save"
                    submit={(form) =>
                      put(it.id, {
                        disabled: form.has("disabled"),
                        ...(local && {
                          name: form.optional("name"),
                          roles: form.all<Role>("roles"),
                        }),
                      })
                    }
                  >
                    {local && (
                      <>
                        <Field label="Name">
                          <input name="name" defaultValue={it.name} />
                        </Field>
                        <RoleChecks legend="Roles" offered={ROLES} held={it.roles} />
                      </>
                    )}
                    <Check
                      name="disabled"
                      on={it.disabled}
                      label="Disabled: cannot sign in or use any token"
                    />
                  </Ask>
                );
              },
            }}
          />
        )}
      </Loaded>
    </Page>
  );
}
