import { api, BASE, byId, data, type Schemas } from "../api/client";
import { useLoad } from "../hooks";
import { count, printable } from "../text";
import { Fold } from "../ui/Code";
import { Diff, Tally } from "../ui/Diff";
import { Ask, Field } from "../ui/forms";
import { Empty, Loaded } from "../ui/states";
import { Approval } from "./Approval";

const OPEN_FILES = 20;

function pathOf(file: string) {
  const header = file.slice("diff --git ".length, file.indexOf("\n"));
  return printable(/^a\/(.*) b\/\1$/.exec(header)?.[1] ?? header);
}

export function Changes({
  detail: { session, approvals },
  owned,
}: {
  detail: Schemas["SessionDetail"];
  owned: boolean;
}) {
  const { id } = session;
  const patch = useLoad(
    async () =>
      (await data(api.GET("/v1/sessions/{id}/patch", { ...byId(id), parseAs: "text" }))) ?? "",
    [id, session.status],
  );
  return (
    <div class="scroller" tabIndex={0}>
      <div class="page stack">
        {approvals
          .filter((it) => it.kind === "push")
          .map((it) => (
            <Approval key={it.id} approval={it} />
          ))}
        <Loaded from={patch}>
          {(text) => {
            const files = text.split(/(?<=\n)(?=diff --git )/).filter(Boolean);
            if (!files.length)
              return (
                <Empty title="No changes">The files are as they were when the session began.</Empty>
              );
            return (
              <>
                <div class="heading">
                  <div class="row">
                    <h2>{count(files.length, "file")} changed</h2>
                    <Tally diff={text} />
                  </div>
                  <div class="row">
                    {session.status !== "idle" && <button onClick={patch.reload}>Refresh</button>}
                    {owned && session.remote && (
                      <Ask
                        label="Push branch"
                        verb="Ask for approval"
                        submit={(form) =>
                          api.POST("/v1/sessions/{id}/push", {
                            ...byId(id),
                            body: {
                              branch: form.optional("branch"),
                              message: form.optional("message"),
                            },
                          })
                        }
                      >
                        <Field label="Branch" hint="It must start with abhed/">
                          <input name="branch" defaultValue={`abhed/${id}`} />
                        </Field>
                        <Field label="Commit message">
                          <textarea name="message" rows={3} defaultValue={session.title} />
                        </Field>
                      </Ask>
                    )}
                    <a class="button primary" href={`${BASE}v1/sessions/${id}/patch`} download>
                      Download patch
                    </a>
                  </div>
                </div>
                {files.map((file, index) => (
                  <Fold
                    key={pathOf(file)}
                    open={index < OPEN_FILES}
                    summary={
                      <>
                        <code class="clip grow">{pathOf(file)}</code>
                        <Tally diff={file} />
                      </>
                    }
                  >
                    <Diff
                      diff={file.replace(/^diff --git .*\n(index .*\n--- .*\n\+\+\+ .*\n)?/, "")}
                    />
                  </Fold>
                ))}
              </>
            );
          }}
        </Loaded>
      </div>
    </div>
  );
}
