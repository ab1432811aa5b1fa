import { element } from "../common/dom";
import type { Api, MatchRow } from "./api";
import { deadNote } from "./dead-note";
import { formatCount } from "./format";
import type { FleetHistory } from "./history";
import { paged } from "./paged";
import { address, addressWith, go, link, redirect, type View } from "./route";
import { Table } from "./table";
import { card, heading, searchForm } from "./widgets";

function searchFor(prefix: string, player: string): HTMLElement {
  const by = element("select", { id: "search-by", ariaLabel: "Search by" },
    element("option", { value: "prefix" }, "Match starts with"), element("option", { value: "player" }, "Player is"));
  by.value = player === "" ? "prefix" : "player";
  return searchForm("Name", player || prefix, (query) => go(address("matches", { [by.value]: query })), by);
}

export function matchesView(api: Api, history: FleetHistory, prefix: string, player: string): View {
  const table = new Table<MatchRow>("Matches", ({ app, match, relay }) => JSON.stringify([app, match, relay.id]), [
    { title: "Match", cell: ({ app, match }) => link(match, "match", { app, name: match, player }) },
    { title: "App", cell: ({ app }) => app },
    { title: "Relay", cell: ({ relay }) => relay.id },
    { title: "Region", cell: ({ relay }) => relay.region },
    { title: "Members", kind: "number", cell: ({ members }) => formatCount(members) },
  ]);
  const dead = deadNote(history);
  const frame = (below: Node): View => ({
    section: "matches",
    nodes: [card(heading("Matches", searchFor(prefix, player)), dead.node, table.node, below)],
    draw: dead.draw,
  });
  // A name may have spaces at its ends, so they are dropped only once nothing is found with them.
  const retryTrimmed = (key: string, query: string) => {
    if (query !== query.trim()) redirect(table.node, addressWith({ [key]: query.trim() }));
  };
  if (player === "") {
    const none = prefix === "" ? "No match has members." : "No match with members has a name that starts so. Case matters.";
    const list = paged(table, none, (after) => api.matches(prefix, after).then(({ matches, next }) => ({ rows: matches, next })));
    return {
      ...frame(list.node),
      async load() {
        if (!(await list.load())) retryTrimmed("prefix", prefix);
      },
    };
  }
  const caveats = element("p", { className: "quiet note", role: "status" });
  return {
    ...frame(caveats),
    once: true,
    async load() {
      const { matches, unanswered, truncated } = await api.matchesOf(player);
      if (matches.length === 0) retryTrimmed("player", player);
      const none = unanswered > 0 ? "The relays that answered do not have that player." : "No match has that player.";
      table.show(matches, `${none} Give the whole name; case matters.`);
      caveats.textContent = [
        `As of ${new Date().toLocaleTimeString()}.`,
        unanswered > 0 ? `Relays that did not answer: ${unanswered}.` : "",
        truncated ? "The player may be in more matches than these." : "",
      ].join(" ");
    },
  };
}
