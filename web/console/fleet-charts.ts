import { element } from "../common/dom";
import { Chart, type Series } from "./chart";
import { formatByteRate, formatRate, sum } from "./format";
import type { Rates } from "./history";

/** One less than the colours that a chart has. */
const namedReasons = 6;

function dropSeries(rates: Rates[]): Series[] {
  const reasons = [...new Set(rates.flatMap(({ drops }) => [...drops.keys()]))];
  const weight = (reason: string) => sum(rates, ({ drops }) => drops.get(reason) ?? 0);
  const seriesOf = (name: string, of: string[]) => ({
    name,
    values: rates.map(({ drops }) => sum(of, (reason) => drops.get(reason) ?? 0)),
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

  show(samples: { at: number; rates: Rates }[]): void {
    const times = samples.map(({ at }) => at);
    const rates = samples.map((sample) => sample.rates);
    const traffic = [
      { name: "In", values: rates.map(({ bytesIn }) => bytesIn) },
      { name: "Out", values: rates.map(({ bytesOut }) => bytesOut) },
    ];
    this.#traffic.show(times, times.length > 0 ? traffic : [], "Measuring…");
    this.#drops.show(times, dropSeries(rates), times.length > 0 ? "No drops" : "Measuring…");
  }
}
