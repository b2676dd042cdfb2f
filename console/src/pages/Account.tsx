import { useState } from "preact/hooks";
import { Secrets, Tokens } from "../admin/Access";
import { api, byId, data } from "../api/client";
import { words } from "../text";
import { setTheme, theme, THEMES } from "../theme";
import { Field } from "../ui/forms";
import { Card, Choice, Facts, Page, Time } from "../ui/parts";
import { useViewer } from "../viewer";

export function Account() {
  const { me, has } = useViewer();
  const [chosen, setChosen] = useState(theme);
  return (
    <Page title="Account">
      <Card
        title={me.user.name}
        actions={
          <Choice
            label="Theme"
            options={THEMES}
            value={chosen}
            set={(it) => {
              setTheme(it);
              setChosen(it);
            }}
          />
        }
      >
        <Facts
          of={{
            Tenant: me.user.tenant,
            Roles: me.roles.map(words).join(", "),
            "Sign-in ends": <Time at={me.expires} />,
            "Server version": me.version,
          }}
        />
      </Card>
      <Tokens
        roles={me.roles}
        list={() => data(api.GET("/v1/me/tokens"))}
        issue={(body) => data(api.POST("/v1/me/tokens", { body }))}
        revoke={(id) => api.DELETE("/v1/me/tokens/{id}", byId(id))}
      />
      {has("developer") && (
        <Secrets
          noun="git credential"
          about="Used to clone and push. The agent never sees them."
          list={() => data(api.GET("/v1/me/credentials"))}
          put={(form) =>
            api.PUT("/v1/me/credentials", {
              body: {
                url: form.text("url"),
                username: form.text("username"),
                password: form.text("password"),
              },
            })
          }
          remove={(url) => api.DELETE("/v1/me/credentials", { params: { query: { url } } })}
        >
          <Field label="URL" hint="It is sent only to remotes under this URL.">
            <input name="url" type="url" required />
          </Field>
          <Field label="User name">
            <input name="username" required autocomplete="off" />
          </Field>
          <Field label="Password or token">
            <input name="password" type="password" required autocomplete="new-password" />
          </Field>
        </Secrets>
      )}
    </Page>
  );
}
