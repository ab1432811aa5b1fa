import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { verifyWebhook, webhookSecret } from "../src/node/server/webhooks.js";

const body = '{"type":"member.joined","data":{"player":"Zoë"}}';

function signed(apiKey: string, age = 0): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000) - age);
  const signature = createHmac("sha256", Buffer.from(webhookSecret(apiKey).slice("whsec_".length), "base64")).update(`e1.${timestamp}.${body}`).digest("base64");
  return { "webhook-id": "e1", "webhook-timestamp": timestamp, "webhook-signature": `v1,b2xk v1,${signature}` };
}

test("a webhook is verified by any of its signatures", () => {
  assert.equal(verifyWebhook({ body: Buffer.from(body), headers: new Headers(signed("key")), apiKey: "key" }).id, "e1");
});

test("one that is forged, altered, old or from the future is not", () => {
  for (const [text, headers] of [[body, signed("other")], [`${body} `, signed("key")], [body, signed("key", 400)], [body, signed("key", -400)], [body, {}]] as const) {
    assert.throws(() => verifyWebhook({ body: text, headers, apiKey: "key" }), { reason: "unauthorized" });
  }
});

test("headers may be in any case, and the body an ArrayBuffer, as serverless hosts give them", () => {
  const headers = Object.fromEntries(Object.entries(signed("key")).map(([name, value]) => [name.toUpperCase(), value]));
  assert.equal(verifyWebhook({ body: new TextEncoder().encode(body).buffer, headers, apiKey: "key\n" }).id, "e1");
});

test("a blank key verifies nothing", () => {
  assert.throws(() => verifyWebhook({ body, headers: signed("key"), apiKey: "\n" }), TypeError);
  assert.throws(() => webhookSecret(""), TypeError);
});
