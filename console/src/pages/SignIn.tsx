import { api, BASE, data } from "../api/client";
import { useLoad, useRoute, useTitle } from "../hooks";
import { Field, Form } from "../ui/forms";
import { Loaded } from "../ui/states";

export function SignIn({ ended, done }: { ended: boolean; done(): void }) {
  useTitle("Sign in");
  const methods = useLoad(() => data(api.GET("/v1/auth")));
  const next = encodeURIComponent(`#/${useRoute().join("/")}`);
  const through = (kind: string, label: string) => (
    <a class="button primary" href={`${BASE}v1/auth/${kind}/login?next=${next}`}>
      {label}
    </a>
  );
  return (
    <main class="sign-in">
      <div class="card stack">
        <img src="icon.svg" alt="" />
        <div>
          <h1>Sign in to Abhed</h1>
          <p class="muted">{location.host}</p>
        </div>
        {ended && (
          <div class="notice warn" role="status">
            Your sign-in has ended. Sign in again to go on.
          </div>
        )}
        <Loaded from={methods}>
          {({ oidc, saml }) => (
            <>
              {oidc && through("oidc", "Continue with single sign-on")}
              {saml && through("saml", "Continue with SAML")}
              {(oidc || saml) && <p class="rule">or</p>}
            </>
          )}
        </Loaded>
        <Form
          verb="Sign in"
          submit={(form) =>
            api.POST("/v1/auth/session", { body: { token: form.text("token") } }).then(done)
          }
        >
          <Field
            label="Access token"
            hint="An admin can issue one. The first is printed when the server first starts."
          >
            <input name="token" type="password" required autocomplete="off" placeholder="abhed_…" />
          </Field>
        </Form>
      </div>
    </main>
  );
}
