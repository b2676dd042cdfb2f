import { createParser } from "eventsource-parser";
import { BASE, Refusal, send, type Entry, type Schemas } from "./client";

export interface Listener {
  entry(entry: Entry): void;
  delta(delta: Schemas["Delta"]): void;
  status(detail: Schemas["SessionDetail"]): void;
  dropped(): void;
  refused(refusal: Refusal): void;
}

/** Several heartbeats. A proxy can lose a connection without closing it. */
const SILENCE_MS = 60_000;
const LONGEST_WAIT_MS = 10_000;

/**
 * Gives each entry once and in order, across any number of dropped connections.
 * EventSource would not do: it gives up on a proxy's 502, and hides heartbeats.
 */
export async function follow(id: string, listener: Listener, closed: AbortSignal) {
  let after = 0;
  let failures = 0;

  async function listen() {
    const connection = new AbortController();
    const signal = AbortSignal.any([closed, connection.signal]);
    const hangUp = () => connection.abort();
    // Browsers allow six connections to a host, so a tab in the background gives up its own.
    document.addEventListener("visibilitychange", hangUp, { signal });
    let silence = setTimeout(hangUp, SILENCE_MS);
    const parser = createParser({
      onEvent({ event, data }) {
        const item = JSON.parse(data);
        if (event === "delta") listener.delta(item);
        else if (event === "status") {
          failures = 0;
          listener.status(item);
        } else if (!event && item.seq > after) {
          after = item.seq;
          listener.entry(item);
        }
      },
    });
    try {
      const address = `${BASE}v1/sessions/${encodeURIComponent(id)}/stream?after=${after}`;
      const response = await send(new Request(address, { signal }));
      const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
      for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
        clearTimeout(silence);
        silence = setTimeout(hangUp, SILENCE_MS);
        parser.feed(piece.value);
      }
    } finally {
      clearTimeout(silence);
      hangUp();
    }
  }

  while (!closed.aborted) {
    try {
      await listen();
    } catch (error) {
      if (error instanceof Refusal && error.isFinal) return listener.refused(error);
    }
    if (closed.aborted) return;
    listener.dropped();
    await new Promise((wake) =>
      document.hidden
        ? document.addEventListener("visibilitychange", wake, { once: true })
        : setTimeout(wake, Math.min(250 * 2 ** failures++, LONGEST_WAIT_MS)),
    );
  }
}
