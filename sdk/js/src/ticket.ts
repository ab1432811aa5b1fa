import { CulvertError } from "./error.js";
import type { Ticket } from "./types.js";

/** Several times the largest token, and well within a frame. */
const maxTokenSize = 16 << 10;

/** Throws unless a value, which has usually come as JSON, has what a join needs. */
export function checkTicket(value: unknown): Ticket {
  const { token, pipe, player, relay } = (value ?? {}) as Partial<Record<keyof Ticket, unknown>>;
  const { endpoints } = (relay ?? {}) as { endpoints?: unknown };
  const usable = {
    token: typeof token === "string" && token !== "" && token.length <= maxTokenSize,
    pipe: typeof pipe === "string",
    player: typeof player === "string",
    relay: Array.isArray(endpoints) && endpoints.every((endpoint) => typeof endpoint === "object" && endpoint !== null),
  };
  const [missing] = Object.entries(usable).find(([, present]) => !present) ?? [];
  if (missing) {
    throw new CulvertError("ticket_invalid", `the ticket has no usable "${missing}": pass one item of the broker's "tickets", parsed and unchanged`);
  }
  return value as Ticket;
}
