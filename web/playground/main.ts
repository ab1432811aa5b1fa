import type { CulvertError, Pipe, PipeEvent, TransportName } from "culvert";
import { byId } from "../common/dom.js";
import { Camera } from "./camera.js";
import { Chat } from "./chat.js";
import { notify } from "./notice.js";
import { Roster } from "./roster.js";
import { joinAs, type Session } from "./session.js";
import { Transfers } from "./transfers.js";
import { Voice } from "./voice.js";

const form = byId("join", HTMLFormElement);
const name = byId("name", HTMLInputElement);
const enter = byId("enter", HTMLButtonElement);
const link = byId("link", HTMLSpanElement);

const transportNames: Record<TransportName, string> = { webtransport: "WebTransport", websocket: "WebSocket" };
const endings: Record<string, string> = {
  left: "",
  replaced: "Another tab has joined with your name. Pick a different one.",
  kicked: "You were kicked from the match.",
  match_ended: "The match was ended.",
};

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { value } = byId("transport", HTMLSelectElement);
  notify();
  enter.disabled = true;
  joinAs(name.value.trim(), value === "" ? undefined : (value as TransportName))
    .then(play)
    .catch(notify)
    .finally(() => {
      enter.disabled = false;
      showMatch(false);
      name.focus();
    });
});

function showMatch(shown: boolean): void {
  form.hidden = shown;
  byId("match", HTMLDivElement).hidden = !shown;
  link.textContent = "";
}

/** Resolves when any of the pipes has closed. */
async function play({ client, chat, voice, video, files }: Session): Promise<void> {
  const pipes = [chat, voice, video, files];
  const over = new AbortController();
  const { signal } = over;
  const roster = new Roster(chat.self.player);
  const leave = (): void => void client.close().catch(notify);
  const follow = async (pipe: Pipe, feature: { handle(event: PipeEvent): void }): Promise<CulvertError> => {
    for await (const event of pipe.events({ signal })) {
      feature.handle(event);
      if (event.type !== "message") roster.show(pipes.flatMap(({ members }) => members));
    }
    return pipe.closed;
  };
  const describeLink = (): void => {
    const { stats } = chat;
    link.textContent = stats ? `${transportNames[stats.transport]} · round trip ${stats.rtt.toFixed(1)} ms` : "Reconnecting…";
  };

  showMatch(true);
  describeLink();
  const ticker = setInterval(describeLink, 500);
  byId("leave", HTMLButtonElement).addEventListener("click", leave, { signal });
  try {
    const ending = await Promise.race([
      follow(chat, new Chat(chat, signal)),
      follow(voice, new Voice(voice, roster, signal)),
      follow(video, new Camera(video, roster, signal)),
      follow(files, new Transfers(files, signal)),
    ]);
    notify(endings[ending.reason] ?? ending);
  } finally {
    clearInterval(ticker);
    over.abort();
    await client.close().catch(() => {
      // The notice already says why the match is over.
    });
  }
}
