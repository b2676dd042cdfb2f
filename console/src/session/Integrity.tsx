import { api, BASE, byId, data, type Schemas } from "../api/client";
import { useLoad } from "../hooks";
import { exact } from "../text";
import { Ask, Field } from "../ui/forms";
import { Badge, Card, Table } from "../ui/parts";
import { Loaded } from "../ui/states";
import { useViewer } from "../viewer";

export function Integrity({ session: { id } }: { session: Schemas["SessionInfo"] }) {
  const { has } = useViewer();
  const chains = useLoad(() => data(api.GET("/v1/sessions/{id}/chain", byId(id))), [id]);
  return (
    <div class="scroller" tabIndex={0}>
      <div class="page stack">
        <Card
          title="Hash chain"
          about="Each event is chained to the one before, so a change to the record shows here."
          actions={
            <>
              {has("admin") && <Erase id={id} done={() => location.reload()} />}
              {has("auditor") && (
                <a class="button primary" href={`${BASE}v1/audit/export?session=${id}`} download>
                  Export
                </a>
              )}
            </>
          }
        >
          <Loaded from={chains}>
            {(rows) => (
              <Table
                rows={rows}
                columns={{
                  Chain: (it) => <code>{it.chain}</code>,
                  State: (it) => (
                    <>
                      <Badge of={it.whole ? "verified" : "broken"} /> {it.problem}
                    </>
                  ),
                  Events: (it) => exact(it.events),
                  Erased: (it) => exact(it.erased.length),
                }}
              />
            )}
          </Loaded>
        </Card>
      </div>
    </div>
  );
}

/** An admin can erase a session without being able to read it, so the id can be typed. */
export function Erase({ id, done }: { id?: string; done(): void }) {
  return (
    <Ask
      label={id ? "Erase" : "Erase a session"}
      title="Erase content for good"
      verb="Erase"
      danger
      submit={(form) =>
        api
          .POST("/v1/sessions/{id}/erase", {
            ...byId(id ?? form.text("id").trim()),
            body: { reason: form.text("reason"), containing: form.text("containing") || null },
          })
          .then(done)
      }
    >
      <p>This cannot be undone, and the session cannot go on. The chain will still verify.</p>
      {!id && (
        <Field label="Session ID">
          <input name="id" required />
        </Field>
      )}
      <Field label="Reason">
        <input name="reason" required />
      </Field>
      <Field
        label="Only events that contain"
        hint="Leave this empty to erase every event and the files."
      >
        <input name="containing" minLength={8} autocomplete="off" />
      </Field>
    </Ask>
  );
}
