import { element } from "../common/dom";
import type { Api, RoomRow } from "./api";
import { paged } from "./paged";
import { go, link, type View } from "./route";
import { Table } from "./table";
import { card, heading, searchForm } from "./widgets";

export function roomsView(api: Api, prefix: string): View {
  const table = new Table<RoomRow>("Rooms", ({ code }) => code, [
    { title: "Code", cell: ({ code }) => link(code, "room", { code }) },
    { title: "Listed as", cell: ({ listing }) => listing?.displayName ?? element("span", { className: "quiet" }, "not listed") },
    { title: "Relay", cell: ({ relay }) => relay.id },
    { title: "Region", cell: ({ relay }) => relay.region },
    {
      title: "Clients", kind: "number",
      cell: ({ listing }) => (listing ? `${listing.connectedClientCount} of ${listing.maximumClients}` : "–"),
    },
  ]);
  const none = prefix === "" ? "No room is open." : "No room's code starts so.";
  const list = paged((after) => api.rooms(prefix, after), (page) => table.show(page.rooms, none));
  const search = searchForm("Code", prefix, (query) => go("rooms", { prefix: query.trim() }));
  return { section: "rooms", nodes: [card(heading("Rooms", search), table.node, list.node)], refresh: list.refresh };
}
