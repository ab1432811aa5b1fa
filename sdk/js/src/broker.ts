import { withDeadline } from "./async.js";
import { CulvertError, messageOf } from "./error.js";
import type { Abortable } from "./types.js";

const requestTimeout = 5000;

export interface Call extends Abortable {
  method?: string;
  /** Sent as a bearer token. */
  secret?: string;
  body?: unknown;
  headers?: Record<string, string>;
}

/** Calls a route of a broker or a room API. It returns undefined for a reply with no body. */
export async function fetchJSON<T>(base: string, path: string, call: Call = {}): Promise<T> {
  const url = base.replace(/\/+$/, "") + path;
  const unreachable = (why: string): CulvertError =>
    new CulvertError("unreachable", `no answer from ${url}: check that it runs, and has a certificate that the browser trusts (${why})`, {
      temporary: true,
    });
  const headers = new Headers(call.headers);
  if (call.secret !== undefined) headers.set("Authorization", `Bearer ${call.secret}`);
  if (call.body !== undefined) headers.set("Content-Type", "application/json");
  const request = { method: call.method, headers, body: JSON.stringify(call.body), cache: "no-store", redirect: "error" } as const;
  return withDeadline(requestTimeout, () => unreachable("timed out"), call.signal, async (signal) => {
    try {
      const response = await fetch(url, { ...request, signal });
      const text = await response.text();
      if (!response.ok) throw refusal(response, text);
      return (text === "" ? undefined : JSON.parse(text)) as T;
    } catch (error) {
      signal.throwIfAborted();
      throw error instanceof CulvertError ? error : unreachable(messageOf(error));
    }
  });
}

function refusal({ status, headers }: Response, text: string): CulvertError {
  let said: { code?: string; message?: string } | undefined;
  try {
    said = (JSON.parse(text) as { error?: typeof said }).error;
  } catch {
    // A proxy answers with a page of its own.
  }
  return new CulvertError(said?.code ?? "unavailable", said?.message ?? `the server answered ${status}`, {
    status,
    remote: true,
    temporary: status >= 500 || status === 408 || status === 429,
    retryAfter: 1000 * (Number(headers.get("Retry-After")) || 0),
  });
}
