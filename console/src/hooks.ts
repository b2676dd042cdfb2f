import { useEffect, useRef, useState } from "preact/hooks";

export interface Loading<T> {
  value?: T;
  error?: Error;
  reload(): void;
}

/** Loads again when `keys` change, and every `everyMs` while the tab is in view. */
export function useLoad<T>(load: () => Promise<T>, keys: unknown[] = [], everyMs = 0): Loading<T> {
  const key = JSON.stringify(keys);
  const [state, setState] = useState<{ key?: string; value?: T; error?: Error }>({});
  const [round, setRound] = useState(0);
  const reload = () => setRound((it) => it + 1);
  useEffect(() => {
    let current = true;
    let timer: number | undefined;
    const again = () => {
      timer = setTimeout(() => (document.hidden ? again() : reload()), everyMs);
    };
    load()
      .then(
        (value) => current && setState({ key, value }),
        (error) => current && setState((was) => ({ ...(was.key === key && was), key, error })),
      )
      .then(() => current && everyMs && again());
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  return { ...(state.key === key && state), reload };
}

/** Runs one change at a time, and keeps its failure. */
export function useAction() {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<Error>();
  const running = useRef(false);
  async function run(action: () => Promise<unknown>) {
    if (running.current) return;
    setBusy((running.current = true));
    setError(undefined);
    try {
      await action();
    } catch (error) {
      setError(error as Error);
    }
    setBusy((running.current = false));
  }
  return { busy, error, run };
}

/** The parts of the address after `#/`. */
export function useRoute(): string[] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const changed = () => setHash(location.hash);
    changed();
    addEventListener("hashchange", changed);
    return () => removeEventListener("hashchange", changed);
  }, []);
  return hash.slice(1).split("/").filter(Boolean);
}

export function go(path: string) {
  location.hash = `#/${path}`;
}

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · Abhed`;
  }, [title]);
}
