import { element } from "../common/dom";
import { Chart, type Series } from "./chart";
import { formatByteRate, formatRate, sum } from "./format";
import type { Sample } from "./history";

/** One less than the colours that a chart has. */
const namedReasons = 6;

function dropSeries(samples: Sample[]): Series[] {
  const rates = samples.flatMap((sample) => sample.rates ?? []);
  const reasons = [...new Set(rates.flatMap(({ drops }) => [...drops.keys()]))];
  const weight = (reason: string) => sum(rates, ({ drops }) => drops.get(reason) ?? 0);
  const seriesOf = (name: string, of: string[]) => ({
    name,
    values: samples.map(({ rates }) => rates && sum(of, (reason) => rates.drops.get(reason) ?? 0)),
  });
  const rest = reasons.toSorted((a, b) => weight(b) - weight(a)).slice(namedReasons);
  // In order of first sight, so that a new reason changes no colour.
  const named = reasons.filter((reason) => !rest.includes(reason)).map((reason) => seriesOf(reason, [reason]));
  return rest.length > 0 ? [...named, seriesOf("other", rest)] : named;
}

export class FleetCharts {
  readonly #traffic = new Chart("Traffic", formatByteRate);
  readonly #drops = new Chart("Drops by reason", formatRate);
  readonly node = element("div", { className: "pair" }, this.#traffic.node, this.#drops.node);

  /** The last argument says why there may be no current rate. */
  show(samples: Sample[], whenUnknown: string): void {
    const times = samples.map(({ at }) => at);
    const traffic = [
      { name: "In", values: samples.map(({ rates }) => rates?.bytesIn) },
      { name: "Out", values: samples.map(({ rates }) => rates?.bytesOut) },
    ];
    this.#traffic.show(times, samples.some(({ rates }) => rates) ? traffic : [], whenUnknown);
    this.#drops.show(times, dropSeries(samples), samples.at(-1)?.rates ? "No drops" : whenUnknown);
  }
}
