import type { Relay, Usage } from "./api";
import { staleAfter } from "./feed";

/** Everything is per second. */
export interface Rates {
  bytesIn: number;
  bytesOut: number;
  drops: Map<string, number>;
}

/** One with no rates is a gap. */
export interface Sample {
  at: number;
  rates?: Rates;
}

const historySpan = 5 * 60_000;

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

function add(total: Rates, more: Rates): Rates {
  total.bytesIn += more.bytesIn;
  total.bytesOut += more.bytesOut;
  for (const [reason, rate] of more.drops) total.drops.set(reason, (total.drops.get(reason) ?? 0) + rate);
  return total;
}

function totalOf(parts: (Rates | undefined)[]): Rates | undefined {
  const known = parts.filter((part) => part !== undefined);
  return known.length > 0 ? known.reduce(add, noRates()) : undefined;
}

/** Turns relays' counters into rates. Each run is compared with itself, so a restart makes no spike. */
export class FleetHistory {
  relays: Relay[] = [];
  #byRun = new Map<string, { usage: Usage; rates?: Rates }>();
  #samples: { at: number; byRegion: Map<string, Rates> }[] = [];

  record(relays: Relay[], now: number): void {
    if (now - (this.#samples.at(-1)?.at ?? now) > staleAfter) this.interrupt(now);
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
    this.#keep(now, byRegion);
  }

  /** Notes that a reading was missed. No rate is taken across the gap. */
  interrupt(now: number): void {
    this.#byRun = new Map();
    this.#keep(now, new Map());
  }

  ratesOf(relays: Relay[]): Rates | undefined {
    return totalOf(relays.map(({ run }) => this.#byRun.get(run)?.rates));
  }

  /** The empty region stands for all. */
  samples(region: string): Sample[] {
    return this.#samples.map(({ at, byRegion }) => ({ at, rates: totalOf(region === "" ? [...byRegion.values()] : [byRegion.get(region)]) }));
  }

  #keep(now: number, byRegion: Map<string, Rates>): void {
    this.#samples = [...this.#samples.filter(({ at }) => now - at <= historySpan), { at: now, byRegion }];
  }
}
