import { element } from "../common/dom";
import type { Api, MatchRow } from "./api";
import { formatCount } from "./format";
import { paged } from "./paged";
import { go, link, type View } from "./route";
import { Table } from "./table";
import { card, heading, searchForm } from "./widgets";

function searchFor(prefix: string, player: string): HTMLElement {
  const by = element("select", { id: "search-by", ariaLabel: "Search by" },
    element("option", { value: "prefix" }, "Match starts with"), element("option", { value: "player" }, "Player is"));
  by.value = player === "" ? "prefix" : "player";
  return searchForm("Name", player || prefix, (query) => go("matches", { [by.value]: query }), by);
}

export function matchesView(api: Api, prefix: string, player: string): View {
  const table = new Table<MatchRow>("Matches", ({ app, match, relay }) => JSON.stringify([app, match, relay.id]), [
    { title: "Match", cell: ({ app, match }) => link(match, "match", { app, name: match }) },
    { title: "App", cell: ({ app }) => app },
    { title: "Relay", cell: ({ relay }) => relay.id },
    { title: "Region", cell: ({ relay }) => relay.region },
    { title: "Members", kind: "number", cell: ({ members }) => formatCount(members) },
  ]);
  const frame = (below: Node) => [card(heading("Matches", searchFor(prefix, player)), table.node, below)];
  if (player === "") {
    const none = prefix === "" ? "No match has members." : "No match with members has a name that starts so. Case matters.";
    const list = paged((after) => api.matches(prefix, after), (page) => table.show(page.matches, none));
    return { section: "matches", nodes: frame(list.node), refresh: list.refresh };
  }
  const caveats = element("p", { className: "quiet note", role: "status" });
  return {
    section: "matches",
    nodes: frame(caveats),
    once: true,
    async refresh() {
      table.show([], "Asking the relays…");
      const { matches, unanswered, truncated } = await api.matchesOf(player).catch((error: unknown) => {
        table.show([], "The search failed.");
        throw error;
      });
      table.show(matches, "No match has that player. Give the whole name; case matters.");
      caveats.textContent = [
        `As of ${new Date().toLocaleTimeString()}.`,
        unanswered > 0 ? `Relays that did not answer: ${unanswered}.` : "",
        truncated ? "The player may be in more matches than these." : "",
      ].join(" ");
    },
  };
}
