import { Condition, ignore, withDeadline } from "../async.js";
import { CulvertError, messageOf, reasonOf } from "../error.js";
import type { Platform } from "../platform.js";
import type { Ticket } from "../types.js";
import type { Transport, TransportName } from "./transport.js";

/** How long one transport has before the next is tried beside it. */
const usualHeadStart = 300;
const dialTimeout = 10_000;
const maxRoutes = 8;

// WebKit's WebTransport stalls after about 16 MiB (WebKit bug 319818), so there it must not overtake a slow WebSocket.
const webKitHeadStart = dialTimeout / 2;

/** True of Safari and of every browser on iOS. Chromium names WebKit too, but always version 537.36. */
function isWebKit(): boolean {
  return typeof navigator !== "undefined" && /AppleWebKit\/(?!537\.36)/.test(navigator.userAgent);
}

export function defaultTransports(): TransportName[] {
  return isWebKit() ? ["websocket", "webtransport"] : ["webtransport", "websocket"];
}

export type Connect = (signal: AbortSignal) => Promise<Transport>;

interface Route {
  url: string;
  headStart: number;
  dial: Connect;
}

/** Returns the way to a ticket's relay, or throws if it has none. */
export function connectorFor({ endpoints, certificateHashes }: Ticket["relay"], names: readonly TransportName[], { dials }: Platform): Connect {
  const routes = names.flatMap((name) =>
    endpoints.flatMap(({ transport, url, proxied }): Route | [] => {
      const dial = dials[name];
      return transport !== name || !dial ? [] : {
        url,
        headStart: name === "websocket" && isWebKit() ? webKitHeadStart : usualHeadStart,
        dial: (signal) => dial(url, proxied ? [] : (certificateHashes ?? []), signal),
      };
    }),
  );
  if (routes.length === 0) {
    throw new CulvertError("ticket_invalid", `the ticket's relay has no endpoint for ${names.join(" or ")}: use a transport that it lists`);
  }
  const timedOut = (): Error => new Error("timed out");
  return (outer) => withDeadline(dialTimeout, timedOut, outer, (signal) => race(routes.slice(0, maxRoutes), signal));
}

/** Starts each route when the one before has failed or had its head start. The losers end with the signal. */
async function race(routes: Route[], signal: AbortSignal): Promise<Transport> {
  const outcome = new Condition();
  const failures: string[] = [];
  let winner: Transport | undefined, mismatch: CulvertError | undefined;
  for (const { url, headStart, dial } of routes) {
    if (winner || signal.aborted) {
      failures.push(`${url}: not tried`);
      continue;
    }
    dial(signal)
      .then(
        (transport) => (winner ? transport.close() : (winner = transport)),
        (error: unknown) => {
          if (reasonOf(error) === "pin_mismatch") mismatch = error as CulvertError;
          failures.push(`${url}: ${messageOf(error)}`);
        },
      )
      .finally(() => outcome.notify());
    await withDeadline(headStart, Error, undefined, (waiting) => outcome.changed(waiting)).catch(ignore);
  }
  await outcome.until(() => winner !== undefined || failures.length === routes.length);
  if (winner) return winner;
  const advice = "cannot connect to the relay: check that it runs, and its public host and ports";
  throw mismatch ?? new CulvertError("unreachable", `${advice} (${failures.join("; ")})`, { temporary: true });
}
