export { CulvertError } from "../../error.js";
export type { Ticket } from "../../types.js";
export { Broker, type BrokerOptions } from "./broker.js";
export type * from "./types.js";
export { verifyWebhook, webhookSecret, type WebhookOptions } from "./webhooks.js";
