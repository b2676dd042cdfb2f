import { useState } from "preact/hooks";
import { api, byId, type Schemas } from "../api/client";
import { useAction } from "../hooks";
import { printable } from "../text";
import { Arguments } from "../ui/Code";
import { Diff } from "../ui/Diff";
import { Badge, Time } from "../ui/parts";
import { useViewer } from "../viewer";

/** The second half of a double click could land on the next approval. */
const once = (action: () => void) => (event: MouseEvent) => event.detail < 2 && action();

export function Approval({
  approval,
  linked,
}: {
  approval: Schemas["ApprovalInfo"];
  linked?: boolean;
}) {
  const { me, has, nameOf, approvals, warn } = useViewer();
  const { run } = useAction();
  const [message, setMessage] = useState("");
  const own = approval.owner === me.user.id;
  const pending = approval.state === "pending";
  const mayAllow = !own || me.self_approval;
  const answer = (allow: boolean, always = false) =>
    run(async () => {
      warn();
      // An approval leaves the page once it is answered, even if its push then fails.
      await api
        .POST("/v1/approvals/{id}", {
          ...byId(approval.id),
          body: { allow, always, message },
        })
        .catch(warn);
      approvals.reload();
    });
  return (
    <article class={`card stack tight ${pending ? "asking" : ""}`}>
      <div class="row">
        <h2>{printable(approval.tool)}</h2>
        <Badge of={approval.state} />
        <span class="muted grow">
          for {nameOf(approval.owner)} · <Time at={approval.asked} />
          {approval.answered_by && ` · answered by ${nameOf(approval.answered_by)}`}
        </span>
        {linked && (own || has("auditor")) && (
          <a href={`#/sessions/${approval.agent}`}>Open session</a>
        )}
      </div>
      <p>
        <span class="muted">Why it asks: </span>
        {printable(approval.reason)} {approval.rule && <code>{printable(approval.rule)}</code>}
      </p>
      <Arguments of={approval.arguments} whole />
      {approval.preview && <Diff diff={approval.preview} />}
      {pending && (has("approver") || (own && has("developer"))) && (
        <>
          <div class="row end">
            <input
              class="grow"
              aria-label="Note for the agent"
              placeholder="Note for the agent (optional)"
              value={message}
              onInput={(event) => setMessage(event.currentTarget.value)}
            />
            <div class="row">
              <button onClick={once(() => answer(false))}>Deny</button>
              {mayAllow && approval.suggest.length > 0 && (
                <button onClick={once(() => answer(true, true))}>Allow for session</button>
              )}
              {mayAllow && (
                <button class="primary" onClick={once(() => answer(true))}>
                  Allow once
                </button>
              )}
            </div>
          </div>
          {!mayAllow ? (
            <small>Someone else must approve this.</small>
          ) : (
            approval.suggest.length > 0 && (
              <small>
                Allowing for the session grants{" "}
                <code>{printable(approval.suggest.join(", "))}</code>
              </small>
            )
          )}
        </>
      )}
    </article>
  );
}
