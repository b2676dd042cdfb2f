import { useState } from "preact/hooks";
import { api, BASE, data, send, type Schemas } from "../api/client";
import { go, useLoad } from "../hooks";
import { Field, Form, type Values } from "../ui/forms";
import { Choice, Page } from "../ui/parts";
import { Loaded } from "../ui/states";
import { useViewer } from "../viewer";

const MODES = {
  plan: "Plan: read, and change nothing",
  ask: "Ask: approve edits and commands",
  auto: "Auto: work freely in the sandbox",
  bypass: "Bypass: only rules apply",
};

async function upload(file: File): Promise<Schemas["Upload"]> {
  const headers = { "Content-Type": "application/octet-stream" };
  return (
    await send(new Request(`${BASE}v1/uploads`, { method: "POST", body: file, headers }))
  ).json();
}

async function start(form: Values) {
  const file = form.form.get("archive");
  const body = {
    prompt: form.text("prompt"),
    upload: file instanceof File ? (await upload(file)).id : null,
    remote: form.optional("remote"),
    ref: form.optional("ref"),
    options: {
      model: form.optional("model"),
      mode: form.text("mode") as keyof typeof MODES,
      verify: form.optional("verify"),
      max_turns: form.number("max_turns"),
    },
  };
  go(`sessions/${(await data(api.POST("/v1/sessions", { body }))).id}`);
}

export function NewSession() {
  const { me } = useViewer();
  const [source, setSource] = useState(me.remotes.length ? "repository" : "upload");
  const offer = useLoad(() =>
    Promise.all([data(api.GET("/v1/models")), data(api.GET("/v1/policy"))]),
  );
  return (
    <Page
      title="New session"
      about="The agent works on a copy, in a sandbox. You review the changes before they leave."
    >
      <Loaded from={offer}>
        {([models, policy]) => (
          <div class="card narrow">
            <Form verb="Start session" submit={start}>
              <Field label="Task">
                <textarea
                  name="prompt"
                  rows={5}
                  required
                  placeholder="Say what should change, and how to tell that it works."
                />
              </Field>
              <div class="field">
                <span>Workspace</span>
                <Choice
                  label="Workspace"
                  options={["repository", "upload", "empty"]}
                  value={source}
                  set={setSource}
                />
              </div>
              {source === "repository" && (
                <div class="halves">
                  <Field
                    label="Repository URL"
                    hint={
                      me.remotes.length
                        ? `Allowed: ${me.remotes.join(", ")}`
                        : "An admin must allow a remote first."
                    }
                  >
                    <input name="remote" type="url" required />
                  </Field>
                  <Field label="Branch or tag">
                    <input name="ref" placeholder="The default branch" />
                  </Field>
                </div>
              )}
              {source === "upload" && (
                <Field
                  label="Archive"
                  hint="A zip or tar of the project, such as from git archive."
                >
                  <input name="archive" type="file" required accept=".zip,.tar,.tgz,.gz,.bz2,.xz" />
                </Field>
              )}
              <div class="halves">
                <Field label="Model">
                  <select name="model">
                    <option value="">Default</option>
                    {models.data
                      .filter((it) => it.usable)
                      .map((it) => (
                        <option>{it.id}</option>
                      ))}
                  </select>
                </Field>
                <Field label="Mode">
                  <select name="mode">
                    {policy.modes
                      .toSorted((a, b) => +(b === policy.mode) - +(a === policy.mode))
                      .map((it) => (
                        <option value={it}>{MODES[it]}</option>
                      ))}
                  </select>
                </Field>
                <Field
                  label="Check command"
                  hint="Optional. It must pass before the task counts as done."
                >
                  <input name="verify" class="mono" placeholder="pytest -q" />
                </Field>
                <Field label="Most turns" hint="Optional.">
                  <input name="max_turns" type="number" min={1} />
                </Field>
              </div>
            </Form>
          </div>
        )}
      </Loaded>
    </Page>
  );
}
