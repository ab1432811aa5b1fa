import { element } from "../common/dom";
import type { Api, RoomRow } from "./api";
import { deadNote } from "./dead-note";
import { unknown } from "./format";
import type { FleetHistory } from "./history";
import { paged } from "./paged";
import { address, go, link, type View } from "./route";
import { Table } from "./table";
import { card, heading, searchForm } from "./widgets";

export function roomsView(api: Api, history: FleetHistory, prefix: string): View {
  const table = new Table<RoomRow>("Rooms", ({ code }) => code, [
    { title: "Code", cell: ({ code }) => link(code, "room", { code }) },
    { title: "Listed as", cell: ({ listing }) => listing?.displayName ?? element("span", { className: "quiet" }, "not listed") },
    { title: "Relay", cell: ({ relay }) => relay.id },
    { title: "Region", cell: ({ relay }) => relay.region },
    {
      title: "Clients", kind: "number",
      cell: ({ listing }) => (listing ? `${listing.connectedClientCount} of ${listing.maximumClients}` : unknown),
    },
  ]);
  const none = prefix === "" ? "No room is open." : "No room's code starts so.";
  const list = paged(table, none, (after) => api.rooms(prefix, after).then(({ rooms, next }) => ({ rows: rooms, next })));
  const search = searchForm("Code", prefix, (query) => go(address("rooms", { prefix: query.trim() })));
  const dead = deadNote(history);
  return {
    section: "rooms",
    nodes: [card(heading("Rooms", search), dead.node, table.node, list.node)],
    draw: dead.draw,
    async load() {
      await list.load();
    },
  };
}
