import { element } from "../common/dom";
import { actionButton, lookFirst } from "./action";
import { type Api, roomApp } from "./api";
import { formatRelay } from "./format";
import { link, type View } from "./route";
import { Table } from "./table";
import { card, Facts, heading, setText } from "./widgets";

export function roomView(api: Api, code: string): View {
  const kick = (id: number) =>
    actionButton(api, {
      verb: "Kick", subject: `client ${id}`, place: `In room ${code}`,
      warning: "The client leaves the room and its pipes. It is no ban: the code lets them back in.",
      async run() {
        if (!(await lookFirst(api.room(code)))?.clients.includes(id)) return `Client ${id} had already left.`;
        await api.kickClient(code, id);
        return `Kicked client ${id}.`;
      },
    });
  const end = actionButton(api, {
    verb: "End", subject: `room ${code}`,
    warning: "The host and every client leave, and the room's pipes end with it.",
    async run() {
      if (!(await lookFirst(api.room(code)))) return `Room ${code} was already over.`;
      await api.endRoom(code);
      return `Ended room ${code}.`;
    },
  }, "End room");
  const facts = new Facts();
  const clients = new Table<number>("Clients", String, [
    { title: "Client id", cell: String },
    { title: "Action", kind: "action", cell: kick },
  ]);
  const metadata = new Table<[string, string]>("Metadata", ([key]) => key, [
    { title: "Key", cell: ([key]) => key },
    { title: "Value", cell: ([, value]) => value },
  ]);
  const pipes = link("Its pipes", "match", { app: roomApp, name: code });
  const tables = element("div", { className: "pair" }, card(heading("Clients"), clients.node), card(heading("Metadata"), metadata.node));
  const note = element("p", { className: "quiet note loading" });
  const showParts = (shown: boolean) => [pipes, end, facts.node, tables].forEach((part) => (part.hidden = !shown));
  showParts(false);
  let seen = false;
  return {
    section: "rooms",
    nodes: [card(heading(`Room ${code}`, pipes, end), facts.node, note), tables],
    async load() {
      const room = await api.room(code);
      showParts(room !== undefined);
      note.classList.remove("loading");
      setText(note, room ? "" : seen ? "This room is over." : "No open room has this code.");
      if (!room) return;
      seen = true;
      facts.show({
        Name: room.displayName || "none", Relay: formatRelay(room.relay),
        Kind: `${room.persistent ? "persistent" : "ephemeral"}, ${room.listed ? "listed" : "not listed"}`,
        Host: room.hasHost ? "present" : "none", Clients: `${room.connectedClientCount} of ${room.maximumClients}`,
      });
      clients.show(room.clients, "No client is in this room.");
      metadata.show(Object.entries(room.metadata), "None.");
    },
  };
}
