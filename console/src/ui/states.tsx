import type { ComponentChildren } from "preact";
import type { Loading } from "../hooks";

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Failure({ error, retry }: { error?: Error; retry?: () => void }) {
  if (!error) return null;
  return (
    <div class="notice bad" role="alert">
      <span>{error.message}</span>
      {retry && (
        <button type="button" onClick={retry}>
          Try again
        </button>
      )}
    </div>
  );
}

export function Skeleton() {
  return (
    <div class="skeleton" role="status" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  );
}

/** What was loaded stays in view if a later refresh fails. */
export function Loaded<T>({
  from,
  children,
}: {
  from: Loading<T>;
  children: (value: T) => ComponentChildren;
}) {
  return (
    <>
      <Failure error={from.error} retry={from.reload} />
      {from.value === undefined ? !from.error && <Skeleton /> : children(from.value)}
    </>
  );
}
