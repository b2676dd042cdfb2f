import createClient from "openapi-fetch";
import type { components, paths } from "./schema";

export type Schemas = components["schemas"];
export type Entry = Schemas["Entry"];
export type EntryOf<T extends Entry["type"]> = Extract<Entry, { type: T }>;
export type Role = Schemas["Me"]["roles"][number];

/** The folder that the console is served from, which holds any path prefix. */
export const BASE = new URL(".", location.href).href;

export class Refusal extends Error {
  /** `status` is 0 if the server did not answer. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  /** Asking again would not help. */
  get isFinal() {
    return this.status >= 400 && this.status < 500 && ![408, 429].includes(this.status);
  }
}

export const credentials: { csrf: string | null; onExpired: () => void } = {
  csrf: null,
  onExpired: () => {},
};

/** Every request goes through here. All but a success is thrown as a Refusal. */
export async function send(request: Request): Promise<Response> {
  if (credentials.csrf && request.method !== "GET")
    request.headers.set("X-CSRF-Token", credentials.csrf);
  const response = await fetch(request).catch(() => {
    throw new Refusal(0, "The server cannot be reached. Check your connection.");
  });
  if (response.ok) return response;
  if (response.status === 401) credentials.onExpired();
  const problem: Partial<Schemas["Problem"]> | null = await response.json().catch(() => null);
  throw new Refusal(
    response.status,
    problem?.error?.message ?? `The server answered with status ${response.status}.`,
  );
}

export const api = createClient<paths>({ baseUrl: BASE, fetch: send });

/** A call's body. It is always there, because `send` has thrown otherwise. */
export async function data<T>(call: Promise<{ data?: T }>): Promise<T> {
  return (await call).data as T;
}

export const byId = (id: string) => ({ params: { path: { id } } });
export const inTenant = (tenant: string) => ({ params: { path: { tenant } } });
