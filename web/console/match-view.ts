import { actionButton } from "./action";
import { type Api, type Member, Refusal, roomApp } from "./api";
import { formatCount, formatRelay } from "./format";
import { link, type View } from "./route";
import { Table } from "./table";
import { card, Facts, heading } from "./widgets";

function permissionsOf({ send, receive }: Member): string {
  return [send ? "send" : "", receive ? "receive" : ""].filter(Boolean).join(", ") || "nothing";
}

function dropsOf(member: Member): string {
  return Object.entries(member.link.drops).map(([reason, count]) => `${reason} ${formatCount(count)}`).join("\n") || "0";
}

export function matchView(api: Api, app: string, name: string): View {
  const kick = ({ player }: Member) =>
    actionButton({
      verb: "Kick", subject: player, run: () => api.kickPlayer(app, name, player), done: `Kicked ${player}.`,
      warning: "The player leaves every pipe of this match. It is no ban: a new ticket lets them back in.",
    });
  const end = app === roomApp ? link("Open its room", "room", { code: name }) : actionButton({
    verb: "End", subject: name, run: () => api.endMatch(app, name), done: `Ended ${name}.`,
    warning: "Every member leaves, and the tickets issued so far stop working.",
  }, "End match");
  const facts = new Facts();
  const members = new Table<Member>("Members", ({ pipe, player }) => JSON.stringify([pipe, player]), [
    { title: "Player", cell: ({ player }) => player },
    { title: "Pipe", cell: ({ pipe }) => pipe },
    { title: "May", cell: permissionsOf },
    { title: "Joined", cell: ({ joinedAt }) => new Date(joinedAt).toLocaleTimeString() },
    { title: "Transport", cell: ({ link }) => (link.sealed ? `${link.transport} + sealed` : link.transport) },
    { title: "Round trip", kind: "number", cell: (member) => `${member.link.rttMs.toFixed(1)} ms` },
    { title: "Loss", kind: "number", cell: (member) => `${(100 * member.link.loss).toFixed(1)}%` },
    { title: "Drops", kind: "number", cell: dropsOf },
    { title: "Rejoins", kind: "number", cell: (member) => formatCount(member.link.reconnects) },
    { title: "Action", kind: "action", cell: kick },
  ]);
  facts.show({ App: app });
  return {
    section: "matches",
    nodes: [card(heading(`Match ${name}`, end), facts.node), card(heading("Members"), members.node)],
    async refresh() {
      try {
        const match = await api.match(app, name);
        const players = new Set(match.members.map(({ player }) => player));
        facts.show({ Relay: formatRelay(match.relay), Players: formatCount(players.size), Pipes: formatCount(match.pipes.length) });
        members.show(match.members, match.relay.answered ? "Nobody is in this match." : "The match's relay does not answer.");
      } catch (error) {
        if (!(error instanceof Refusal && error.code === "unknown_match")) throw error;
        facts.show({ Relay: "none", Players: "0", Pipes: "0" });
        members.show([], app === roomApp ? "The room has no pipes." : "This match is over.");
      }
    },
  };
}
