import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useAction } from "../hooks";
import { Failure } from "./states";

export class Values {
  constructor(readonly form: FormData) {}
  text = (name: string) => String(this.form.get(name) ?? "");
  optional = (name: string) => this.text(name).trim() || null;
  number = (name: string) => (this.text(name) ? Number(this.text(name)) : null);
  all = <T extends string>(name: string) => this.form.getAll(name) as T[];
  has = (name: string) => this.form.has(name);
}

interface FormProps {
  /** The label of the button that submits it. */
  verb: string;
  submit(values: Values): Promise<unknown>;
  danger?: boolean;
  children?: ComponentChildren;
}

export function Form({
  verb,
  submit,
  danger,
  children,
  cancel,
}: FormProps & { cancel?: () => void }) {
  const { busy, error, run } = useAction();
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        const values = new Values(new FormData(event.currentTarget));
        run(() => submit(values));
      }}
      onKeyDown={(event) =>
        event.key === "Enter" &&
        (event.ctrlKey || event.metaKey) &&
        event.currentTarget.requestSubmit()
      }
    >
      {children}
      <Failure error={error} />
      <div class="row end">
        {cancel && (
          <button type="button" onClick={cancel}>
            Cancel
          </button>
        )}
        <button class={danger ? "danger" : "primary"} aria-busy={busy}>
          {verb}
        </button>
      </div>
    </form>
  );
}

export function Field({
  label,
  hint,
  children,
}: {
  label: string;
  hint?: string;
  children: ComponentChildren;
}) {
  return (
    <div class="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <small>{hint}</small>}
    </div>
  );
}

export function Check({
  label,
  name,
  value,
  on,
}: {
  label: string;
  name: string;
  value?: string;
  on?: boolean;
}) {
  return (
    <label class="check">
      <input type="checkbox" name={name} value={value ?? "on"} defaultChecked={on} />
      {label}
    </label>
  );
}

export function Dialog({
  title,
  close,
  children,
}: {
  title: string;
  close(): void;
  children: ComponentChildren;
}) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => {
      dialog.current?.close();
      opener?.focus();
    };
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={close}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

/** A button that opens a form in a dialog. */
export function Ask({
  label,
  title,
  primary,
  submit,
  ...form
}: FormProps & { label: string; title?: string; primary?: boolean }) {
  const [open, setOpen] = useState(false);
  const close = () => setOpen(false);
  return (
    <>
      <button class={primary ? "primary" : ""} onClick={() => setOpen(true)}>
        {label}
      </button>
      {open && (
        <Dialog title={title ?? label} close={close}>
          <Form {...form} cancel={close} submit={(values) => submit(values).then(close)} />
        </Dialog>
      )}
    </>
  );
}
