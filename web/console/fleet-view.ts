import { element } from "../common/dom";
import { actionButton } from "./action";
import type { Api, Relay } from "./api";
import { FleetCharts } from "./fleet-charts";
import { formatByteRate, formatCount, formatRate, sum, unknown } from "./format";
import { type FleetHistory, isLive, type Rates } from "./history";
import { link, type View } from "./route";
import { type Column, Table } from "./table";
import { card, Facts, heading, loadMeter } from "./widgets";

/** A region, or one relay. Only live relays count towards its figures. */
interface Group {
  live: Relay[];
}

const connectionsOf = (relays: Relay[]) => sum(relays, ({ connections }) => connections);
const matchesOf = (relays: Relay[]) => formatCount(sum(relays, ({ usage }) => usage?.matches ?? 0));
const processorOf = (relays: Relay[]) =>
  `${Math.round((100 * sum(relays, ({ usage }) => usage?.processor ?? 0)) / Math.max(relays.length, 1))}%`;
const roomsOf = (relays: Relay[]) => formatCount(sum(relays, ({ usage }) => usage?.rooms ?? 0));

function loadColumns(history: FleetHistory): Column<Group>[] {
  const figure = (of: (live: Relay[]) => Node | string) => ({ live }: Group) => (live.length > 0 ? of(live) : unknown);
  const rate = (of: (rates: Rates) => string) => ({ live }: Group) => {
    const rates = history.ratesOf(live);
    return rates ? of(rates) : unknown;
  };
  return [
    { title: "Connections", cell: figure((live) => loadMeter(connectionsOf(live), sum(live, ({ capacity }) => capacity))) },
    { title: "Processor", kind: "number", cell: figure(processorOf) },
    { title: "Matches", kind: "number", cell: figure(matchesOf) },
    { title: "Rooms", kind: "number", cell: figure(roomsOf) },
    { title: "Out", kind: "number", cell: rate(({ bytesOut }) => formatByteRate(bytesOut)) },
    { title: "Drops", kind: "number", cell: rate(({ drops }) => formatRate(sum(drops.values(), Number))) },
  ];
}

function drainButton(api: Api, { id, state }: Relay): Node | string {
  if (state === "ready") {
    return actionButton(api, {
      verb: "Drain", subject: id, run: () => api.setDraining(id, true).then(() => `Relay ${id} has begun to drain.`),
      warning: "It gets no new matches or rooms, and its matches move to other relays at its drain timeout.",
    });
  }
  if (state !== "draining" && state !== "drained") return "";
  return actionButton(api, {
    verb: "Undrain", subject: id, run: () => api.setDraining(id, false).then(() => `Relay ${id} has stopped draining.`),
  });
}

function regionsOf(relays: Relay[]) {
  const byId = new Map<string, Group & { id: string; name: string; relays: number }>();
  for (const relay of relays) {
    const region = byId.get(relay.region) ?? { id: relay.region, name: "", relays: 0, live: [] };
    byId.set(region.id, region);
    region.name ||= relay.regionName ?? "";
    region.relays++;
    if (isLive(relay)) region.live.push(relay);
  }
  return [...byId.values()].sort((a, b) => a.id.localeCompare(b.id));
}

/** Draws what the history holds, which is kept up whatever the view. The empty region stands for all. */
export function fleetView(api: Api, history: FleetHistory, region: string): View {
  const totals = new Facts("facts totals");
  const charts = new FleetCharts();
  const regions = new Table<ReturnType<typeof regionsOf>[number]>("Regions", ({ id }) => id, [
    { title: "Region", cell: ({ id, name }) => link(name && name !== id ? `${name} (${id})` : id, "fleet", { region: id }) },
    { title: "Ready relays", cell: ({ live, relays }) => `${live.filter(({ state }) => state === "ready").length} of ${relays}` },
    ...loadColumns(history),
  ]);
  const relays = new Table<Relay & Group>("Relays", ({ id }) => id, [
    { title: "Relay", cell: ({ id }) => id },
    { title: "Region", cell: (relay) => relay.region },
    { title: "State", cell: ({ state }) => element("span", { className: `state state-${state}` }, state) },
    ...loadColumns(history),
    { title: "Action", kind: "action", cell: (relay) => drainButton(api, relay) },
  ]);
  const none = region === "" ? "No relay has reported. Start one with culvert relay." : "No relay has reported from this region.";
  const summary = card(region === "" ? heading("Fleet") : heading(`Region ${region}`, link("All regions", "fleet")), totals.node);
  return {
    section: "fleet",
    nodes: [summary, charts.node, ...(region === "" ? [card(heading("Regions"), regions.node)] : []), card(heading("Relays"), relays.node)],
    draw(stale) {
      const shown = history.relays.filter((relay) => region === "" || relay.region === region);
      const live = shown.filter(isLive);
      totals.show({
        "Relays up": formatCount(live.length), Connections: formatCount(connectionsOf(live)),
        Matches: matchesOf(live), Rooms: roomsOf(live),
      });
      const samples = history.samples(region);
      if (stale) charts.show([...samples, { at: performance.now() }], "Not known");
      else charts.show(samples, live.length > 0 ? "Measuring…" : "No relay is up");
      regions.show(regionsOf(shown), "A region appears with its first relay.");
      relays.show(shown.map((relay) => ({ ...relay, live: [relay].filter(isLive) })), none);
    },
  };
}
