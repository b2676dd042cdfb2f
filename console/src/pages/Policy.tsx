import { useState } from "preact/hooks";
import { api, data, inTenant, type Schemas } from "../api/client";
import { useLoad } from "../hooks";
import { words } from "../text";
import { Code } from "../ui/Code";
import { Field, Form, type Values } from "../ui/forms";
import { Badge, Card, Facts, Page, Table } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { useViewer } from "../viewer";

const EXAMPLE = '[permissions]\nask = ["Bash(npm publish *)"]\ndeny = ["Read(secrets/**)"]';

export function Policy() {
  const { me, has } = useViewer();
  const policy = useLoad(() => data(api.GET("/v1/policy")));
  const [draft, setDraft] = useState<string>();
  return (
    <Page
      title="Policy"
      about={`What agents in ${me.user.tenant} may do. A deny rule beats an ask rule, which beats an allow rule.`}
    >
      <Loaded from={policy}>
        {(it) => {
          const unsaved = draft === it.policy ? undefined : draft;
          return (
            <>
              <div class="halves even">
                <Trial policy={it} draft={unsaved} />
                <Card
                  title="Tenant policy"
                  about="TOML. Running sessions take it up within a turn."
                  actions={
                    draft !== undefined && (
                      <span role="status">
                        <Badge
                          of={unsaved === undefined ? "saved" : "unsaved"}
                          tone={unsaved === undefined ? "good" : "warn"}
                        />
                      </span>
                    )
                  }
                >
                  {has("admin") ? (
                    <Form
                      verb="Save policy"
                      submit={() =>
                        api
                          .PATCH("/v1/tenants/{tenant}", {
                            ...inTenant(me.user.tenant),
                            body: { policy: draft ?? it.policy },
                          })
                          .then(policy.reload)
                      }
                    >
                      <textarea
                        class="mono"
                        aria-label="Tenant policy"
                        rows={8}
                        spellcheck={false}
                        placeholder={EXAMPLE}
                        value={draft ?? it.policy}
                        onInput={(event) => setDraft(event.currentTarget.value)}
                      />
                    </Form>
                  ) : it.policy ? (
                    <Code text={it.policy} />
                  ) : (
                    <Empty title="The tenant adds no policy" />
                  )}
                </Card>
              </div>
              <Card title="In force">
                <Facts
                  of={{
                    "Default mode": words(it.mode),
                    Modes: it.modes.map(words).join(", "),
                    Sandbox: words(it.sandbox),
                    Hooks: it.hooks.join(", "),
                  }}
                />
                <Table
                  rows={it.rules}
                  empty={<Empty title="No rules" />}
                  columns={{
                    Rule: (rule) => <code>{rule.rule}</code>,
                    Verdict: (rule) => <Badge of={rule.verdict} />,
                    "Set by": (rule) => words(rule.source),
                  }}
                />
              </Card>
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

function Trial({ policy, draft }: { policy: Schemas["PolicyInfo"]; draft?: string }) {
  const [result, setResult] = useState<Schemas["Explanation"]>();
  async function explain(form: Values) {
    setResult(undefined);
    const mode = policy.modes.find((it) => it === form.text("mode"));
    setResult(
      await data(
        api.POST("/v1/policy/explain", { body: { call: form.text("call"), mode, policy: draft } }),
      ),
    );
  }
  return (
    <Card
      title="Would this be allowed?"
      about={
        draft === undefined
          ? "Nothing runs. You see each step of the judgement."
          : "Judged by your unsaved draft. Nothing runs."
      }
    >
      <Form verb="Check" submit={explain}>
        <Field label="Action" hint="A command, or a form such as Edit(src/app.py).">
          <input name="call" class="mono" required placeholder="git push origin main" />
        </Field>
        <Field label="Mode">
          <select name="mode">
            <option value="">Default</option>
            {policy.modes.map((it) => (
              <option value={it}>{words(it)}</option>
            ))}
          </select>
        </Field>
      </Form>
      {result && (
        <div class="stack tight" role="status">
          <div class="row">
            <strong>Verdict</strong>
            <Badge of={result.verdict} />
          </div>
          <Code text={result.lines.join("\n")} />
        </div>
      )}
    </Card>
  );
}
