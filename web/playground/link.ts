import type { Pipe, TransportName } from "culvert";
import { byId } from "../common/dom.js";

const transportNames: Record<TransportName, string> = { webtransport: "WebTransport", websocket: "WebSocket" };
/** A server that hangs or is killed closes nothing, so the connection outlives it. */
const maxSilence = 2000;

/** Shows the state of the pipes' connection, until the signal aborts. */
export function showLink(pipes: Pipe[], signal: AbortSignal): void {
  const [link, outage] = [byId("link", HTMLSpanElement), byId("outage", HTMLParagraphElement)];
  const show = (figures: string, trouble: string): void => {
    link.textContent = figures;
    if (outage.textContent !== trouble) outage.textContent = trouble; // a screen reader repeats each write
  };
  const check = (): void => {
    const stats = pipes[0]?.stats;
    if (!stats || pipes.some(({ self }) => self.away)) show("", "Reconnecting…");
    else if (stats.silence > maxSilence) show("", "The server is not answering. Waiting for it…");
    else show(`${transportNames[stats.transport]} · round trip ${stats.rtt.toFixed(1)} ms`, "");
  };
  check();
  const ticker = setInterval(check, 500);
  signal.addEventListener("abort", () => {
    clearInterval(ticker);
    show("", "");
  });
}
