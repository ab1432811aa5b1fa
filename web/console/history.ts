import type { Relay, Usage } from "./api";

/** Everything is per second. */
export interface Rates {
  bytesIn: number;
  bytesOut: number;
  drops: Map<string, number>;
}

export const historySpan = 5 * 60_000;

export const isLive = (relay: Relay) => relay.state !== "dead" && relay.state !== "stopping";

const noRates = (): Rates => ({ bytesIn: 0, bytesOut: 0, drops: new Map() });

function ratesBetween(earlier: Usage, later: Usage, seconds: number): Rates {
  const rate = (from: number, to: number) => Math.max(to - from, 0) / seconds;
  const before = new Map(Object.entries(earlier.drops ?? {}));
  const drops = Object.entries(later.drops ?? {}).map(([reason, count]) => [reason, rate(before.get(reason) ?? 0, count)] as const);
  return {
    bytesIn: rate(earlier.bytesIn, later.bytesIn),
    bytesOut: rate(earlier.bytesOut, later.bytesOut),
    drops: new Map(drops.filter(([, perSecond]) => perSecond > 0)),
  };
}

function add(total: Rates, more: Rates = noRates()): Rates {
  total.bytesIn += more.bytesIn;
  total.bytesOut += more.bytesOut;
  for (const [reason, rate] of more.drops) total.drops.set(reason, (total.drops.get(reason) ?? 0) + rate);
  return total;
}

/** Turns relays' counters into rates. Each run is compared with itself, so a restart makes no spike. */
export class FleetHistory {
  relays: Relay[] = [];
  #byRun = new Map<string, { usage: Usage; rates?: Rates }>();
  #samples: { at: number; byRegion: Map<string, Rates> }[] = [];

  record(relays: Relay[], now: number): void {
    const earlier = this.#byRun;
    const byRegion = new Map<string, Rates>();
    this.relays = relays;
    this.#byRun = new Map();
    for (const { run, region, usage } of relays.filter(isLive)) {
      if (!usage) continue;
      const last = earlier.get(run);
      const seconds = last ? (Date.parse(usage.at) - Date.parse(last.usage.at)) / 1000 : 0;
      const rates = last && seconds > 0 ? ratesBetween(last.usage, usage, seconds) : last?.rates;
      this.#byRun.set(run, { usage, rates });
      if (rates) byRegion.set(region, add(byRegion.get(region) ?? noRates(), rates));
    }
    this.#samples = this.#samples.filter(({ at }) => now - at <= historySpan);
    // A first reading gives no rate, which is not a rate of zero.
    if (byRegion.size > 0 || this.#byRun.size === 0) this.#samples.push({ at: now, byRegion });
  }

  ratesOf(relays: Relay[]): Rates {
    return relays.reduce((total, { run }) => add(total, this.#byRun.get(run)?.rates), noRates());
  }

  /** The empty region stands for all. */
  samples(region: string): { at: number; rates: Rates }[] {
    return this.#samples.map(({ at, byRegion }) => {
      const parts = region === "" ? [...byRegion.values()] : [byRegion.get(region)];
      return { at, rates: parts.reduce<Rates>((total, part) => add(total, part), noRates()) };
    });
  }
}
