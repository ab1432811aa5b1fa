import { element } from "../common/dom";
import { actionButton } from "./action";
import { type Api, Refusal, roomApp } from "./api";
import { formatRelay } from "./format";
import { link, type View } from "./route";
import { Table } from "./table";
import { card, Facts, heading } from "./widgets";

export function roomView(api: Api, code: string): View {
  const kick = (id: number) =>
    actionButton({
      verb: "Kick", subject: `client ${id}`, run: () => api.kickClient(code, id), done: `Kicked client ${id}.`,
      warning: "The client leaves the room and its pipes. It is no ban: the code lets them back in.",
    });
  const end = actionButton({
    verb: "End", subject: `room ${code}`, run: () => api.endRoom(code), done: `Ended room ${code}.`,
    warning: "The host and every client leave, and the room's pipes end with it.",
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
  return {
    section: "rooms",
    nodes: [
      card(heading(`Room ${code}`, link("Its pipes", "match", { app: roomApp, name: code }), end), facts.node),
      element("div", { className: "pair" }, card(heading("Clients"), clients.node), card(heading("Metadata"), metadata.node)),
    ],
    async refresh() {
      try {
        const room = await api.room(code);
        facts.node.hidden = false;
        facts.show({
          Name: room.displayName || "none", Relay: formatRelay(room.relay),
          Kind: `${room.persistent ? "persistent" : "ephemeral"}, ${room.listed ? "listed" : "not listed"}`,
          Host: room.hasHost ? "present" : "none", Clients: `${room.connectedClientCount} of ${room.maximumClients}`,
        });
        clients.show(room.clients, "No client is in this room.");
        metadata.show(Object.entries(room.metadata), "None.");
      } catch (error) {
        if (!(error instanceof Refusal && error.code === "unknown_room")) throw error;
        facts.node.hidden = true;
        clients.show([], "This room is over.");
        metadata.show([], "None.");
      }
    },
  };
}
