import { element } from "../common/dom";
import { actionButton, lookFirst } from "./action";
import { type Api, type Member, roomApp } from "./api";
import { formatCount, formatRelay, unknown } from "./format";
import { link, type View } from "./route";
import { Table } from "./table";
import { card, Facts, heading, setText } from "./widgets";

function permissionsOf({ send, receive }: Member): string {
  return [send ? "send" : "", receive ? "receive" : ""].filter(Boolean).join(", ") || "nothing";
}

function roleOf({ hearing = "all", loudest, hidden, director }: Member): string {
  const parts = [`hears ${hearing}`, loudest ? `loudest ${formatCount(loudest)}` : "", hidden ? "hidden" : "", director ? "director" : ""];
  return parts.filter(Boolean).join("\n");
}

function dropsOf(member: Member): string {
  return Object.entries(member.link.drops).map(([reason, count]) => `${reason} ${formatCount(count)}`).join("\n") || "0";
}

function transportOf({ away, link }: Member): Node | string {
  if (away) return element("span", { className: "state", title: "Has lost its connection, and may be back" }, "away");
  return link.sealed ? `${link.transport} + sealed` : link.transport;
}

const countPlayers = (members: Member[]) => formatCount(new Set(members.map(({ player }) => player)).size);

/** The player who was searched for, if any, comes first and is marked. */
export function matchView(api: Api, app: string, name: string, sought: string): View {
  const kick = ({ player }: Member) =>
    actionButton(api, {
      verb: "Kick", subject: player, place: `In match ${name} of app ${app}`,
      warning: "The player leaves every pipe of this match. It is no ban: a new ticket lets them back in.",
      async run() {
        const match = await lookFirst(api.match(app, name));
        if (!match) return `Match ${name} was already over.`;
        await api.kickPlayer(app, name, player);
        const left = match.relay.answered && !match.members.some((member) => member.player === player);
        return left ? `Player ${player} had already left, and now needs a new ticket to return.` : `Kicked ${player}.`;
      },
    });
  const end = actionButton(api, {
    verb: "End", subject: name, place: `A match of app ${app}`,
    warning: "Every member leaves, and the tickets issued so far stop working.",
    async run() {
      if (!(await lookFirst(api.match(app, name)))) return `Match ${name} was already over.`;
      await api.endMatch(app, name);
      return `Ended ${name}.`;
    },
  }, "End match");
  end.hidden = true;
  const facts = new Facts();
  const note = element("p", { className: "quiet note" });
  const members = new Table<Member>("Members", ({ pipe, player }) => JSON.stringify([pipe, player]), [
    { title: "Player", cell: ({ player }) => (player === sought ? element("mark", {}, player) : player) },
    { title: "Pipe", cell: ({ pipe }) => pipe },
    { title: "May", cell: permissionsOf },
    { title: "Role", cell: roleOf },
    { title: "Metadata", cell: ({ metadata }) => metadata ?? "" },
    { title: "Joined", cell: ({ joinedAt }) => new Date(joinedAt).toLocaleTimeString() },
    { title: "Transport", cell: transportOf },
    { title: "Round trip", kind: "number", cell: ({ away, link }) => (away ? unknown : `${link.rttMs.toFixed(1)} ms`) },
    { title: "Loss", kind: "number", cell: ({ away, link }) => (away ? unknown : `${(100 * link.loss).toFixed(1)}%`) },
    { title: "Drops", kind: "number", cell: dropsOf },
    { title: "Rejoins", kind: "number", cell: (member) => formatCount(member.link.reconnects) },
    { title: "Action", kind: "action", cell: kick },
  ]);
  facts.show({ App: app });
  let whenAbsent = "The app has no such match: it has ended, or never began. Case matters.";
  const beside = app === roomApp ? link("Open its room", "room", { code: name }) : end;
  return {
    section: "matches",
    nodes: [card(heading(`Match ${name}`, beside), facts.node, note), card(heading("Members"), members.node)],
    async load() {
      const match = await api.match(app, name);
      end.hidden = !match;
      if (match) whenAbsent = "This match is over.";
      const relay = match ? formatRelay(match.relay) : unknown;
      if (!match?.relay.answered) {
        facts.show({ Relay: relay, Players: unknown, Away: unknown, Pipes: unknown });
        setText(note, "");
        members.show([], match ? "The match's relay does not answer." : app === roomApp ? "The room has no pipes, or is over." : whenAbsent);
        return;
      }
      const away = match.members.filter((member) => member.away);
      const found = match.members.filter(({ player }) => player === sought);
      facts.show({ Relay: relay, Players: countPlayers(match.members), Away: countPlayers(away), Pipes: formatCount(match.pipes.length) });
      setText(note, sought !== "" && found.length === 0 ? `Player ${sought} is not in this match now.` : "");
      members.show([...found, ...match.members.filter(({ player }) => player !== sought)], "Nobody is in this match.");
    },
  };
}
