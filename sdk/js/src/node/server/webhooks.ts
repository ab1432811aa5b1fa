import { createHmac, timingSafeEqual } from "node:crypto";
import { CulvertError } from "../../error.js";
import { checkedKey } from "./key.js";
import type { WebhookEvent } from "./types.js";

/** How far a webhook's timestamp may be from this machine's clock, in seconds. */
const tolerance = 300;

export interface WebhookOptions {
  /** The request's body exactly as it came, before any parsing. */
  body: string | Uint8Array | ArrayBuffer;
  /** Those of Node's request or of a Fetch one, or an object whose names are in any case. */
  headers: Headers | Readonly<Record<string, string | string[] | undefined>>;
  apiKey: string;
}

const keyOf = (apiKey: string): Uint8Array => createHmac("sha256", checkedKey(apiKey)).update("culvert webhooks v1").digest();

/** The secret that any Standard Webhooks library takes. It does not give away the API key. */
export const webhookSecret = (apiKey: string): string => `whsec_${Buffer.from(keyOf(apiKey)).toString("base64")}`;

/** Returns the event in a webhook, or throws `unauthorized` unless the broker has just sent it. It may have come before: check its id. */
export function verifyWebhook({ body, headers, apiKey }: WebhookOptions): WebhookEvent {
  if (body instanceof ArrayBuffer) body = new Uint8Array(body);
  if (typeof body !== "string" && !(body instanceof Uint8Array)) throw new TypeError("body must be the request's raw text or bytes: verify it before parsing");
  const fields = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  const header = (name: string): string => String(fields.find(([given]) => given.toLowerCase() === name)?.[1] ?? "");
  const [id, timestamp] = [header("webhook-id"), header("webhook-timestamp")];
  const expected = Buffer.from(`v1,${createHmac("sha256", keyOf(apiKey)).update(`${id}.${timestamp}.`).update(body).digest("base64")}`);
  const signatures = header("webhook-signature").split(" ").map((signature) => Buffer.from(signature));
  if (!signatures.some((signature) => signature.length === expected.length && timingSafeEqual(signature, expected))) {
    throw new CulvertError("unauthorized", "the webhook's signature is wrong: check the API key, and pass the body unchanged");
  }
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= tolerance)) {
    throw new CulvertError("unauthorized", `the webhook's timestamp is over ${tolerance} s from now: it is a replay, or a clock is wrong`);
  }
  return { ...(JSON.parse(Buffer.from(body).toString()) as WebhookEvent), id };
}
