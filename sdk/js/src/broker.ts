import { withDeadline } from "./async.js";
import { browser } from "./browser.js";
import { CulvertError, messageOf } from "./error.js";
import type { Platform } from "./platform.js";
import type { Abortable } from "./types.js";

const requestTimeout = 5000;

export interface Call extends Abortable {
  method?: string;
  /** Sent as a bearer token. */
  secret?: string;
  body?: unknown;
  headers?: Record<string, string>;
  platform?: Platform;
  /** The broker's, for a platform that can check it. */
  pin?: string | undefined;
  timeout?: number;
}

/** Calls a route of a broker or a room API. It returns undefined for a reply with no body. */
export async function fetchJSON<T>(base: string, path: string, call: Call = {}): Promise<T> {
  const url = base.replace(/\/+$/, "") + path;
  const { platform = browser, timeout = requestTimeout } = call;
  const cure = platform.checksPins ? "and its URL" : "and has a certificate that the browser trusts";
  const unreachable = (why: string): CulvertError =>
    new CulvertError("unreachable", `no answer from ${url}: check that it runs, ${cure} (${why})`, { temporary: true });
  const headers = new Headers(call.headers);
  if (call.secret !== undefined) headers.set("Authorization", `Bearer ${call.secret}`);
  if (call.body !== undefined) headers.set("Content-Type", "application/json");
  const request = { method: call.method, headers, body: JSON.stringify(call.body) };
  return withDeadline(timeout, () => unreachable("timed out"), call.signal, async (signal) => {
    try {
      const response = await platform.fetch(url, { ...request, signal }, { key: call.pin });
      const text = await response.text();
      if (!response.ok || response.status === 202) throw refusal(response, text); // 202 is for an unconfirmed order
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
    temporary: status >= 500 || [202, 408, 429].includes(status),
    retryAfter: 1000 * (Number(headers.get("Retry-After")) || 0),
  });
}
