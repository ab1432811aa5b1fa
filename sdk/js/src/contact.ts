import { ignore } from "./async.js";
import { type Call, fetchJSON } from "./broker.js";
import { CulvertError } from "./error.js";

/**
 * Knows whether a broker has ever answered this page. A browser reports a certificate that it does not trust just as it
 * reports a broker that is down, so only an answer in better times shows that waiting can help.
 */
export class BrokerContact {
  answered: boolean;

  readonly #url: string;
  #checks = 0;
  #checkDue = 0;

  constructor(
    url: string,
    private readonly via: Pick<Call, "platform" | "pin"> = {},
  ) {
    this.#url = url;
    this.answered = via.platform?.checksPins ?? false; // such a platform says which it is
  }

  async call<T>(path: string, call?: Call): Promise<T> {
    try {
      const reply = await fetchJSON<T>(this.#url, path, { ...call, ...this.via });
      this.answered = true;
      return reply;
    } catch (error) {
      if (error instanceof CulvertError && error.remote) this.answered = true;
      throw error;
    }
  }

  /** Call it while the network works. It asks for an answer, ever more seldom, until there has been one. */
  check(): void {
    if (this.answered || performance.now() < this.#checkDue) return;
    this.#checkDue = performance.now() + 1000 * 2 ** this.#checks++;
    this.call("/v1/regions").catch(ignore);
  }

  outOfReach(pinned: boolean): CulvertError {
    const cause = pinned
      ? "has no certificate that a browser trusts: give it --tls-cert or a TLS proxy"
      : "has never answered this page: check that the browser trusts its certificate, and its --public-url and the page's connect-src";
    return new CulvertError("unreachable", `cannot rejoin, as the broker at ${this.#url} ${cause}, or give the Client a newTicket`);
  }
}
