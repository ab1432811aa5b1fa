import type { CulvertError, Pipe, PipeEvent, TransportName } from "culvert";
import { byId } from "../common/dom.js";
import { Camera } from "./camera.js";
import { Chat } from "./chat.js";
import { FileReceiver } from "./file-receiver.js";
import { FileSender } from "./file-sender.js";
import { showLink } from "./link.js";
import { notify } from "./notice.js";
import { explain } from "./problem.js";
import { Roster } from "./roster.js";
import { joinAs, type Session } from "./session.js";
import { TransferList } from "./transfer-list.js";
import { talkIn } from "./voice.js";

const form = byId("join", HTMLFormElement);
const name = byId("name", HTMLInputElement);
const enter = byId("enter", HTMLButtonElement);
const transfers = new TransferList();

const endings = { left: "", replaced: "Another tab has joined with your name. Pick a different one." };

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { value } = byId("transport", HTMLSelectElement);
  notify();
  enter.disabled = true;
  joinAs(name.value.trim(), value === "" ? undefined : (value as TransportName))
    .then(play)
    .then(notify, notify)
    .finally(() => {
      enter.disabled = false;
      showMatch(false);
      name.focus();
    });
});

function showMatch(shown: boolean): void {
  form.hidden = shown;
  byId("match", HTMLDivElement).classList.toggle("outside", !shown);
}

/** Resolves when any of the pipes has closed, with what to tell the player. */
async function play({ client, chat, voice, video, files }: Session): Promise<string> {
  const pipes = [chat, voice, video, files];
  const over = new AbortController();
  const { signal } = over;
  const roster = new Roster(chat.self.player);
  const leave = (): Promise<void> =>
    client.close().catch(() => {
      // The chat knows whether one of its lines was among the messages that did not go.
    });
  const showMembers = (): void => roster.show(pipes.flatMap(({ members }) => members));
  const follow = async (pipe: Pipe, ...features: { handle(event: PipeEvent): void }[]): Promise<CulvertError> => {
    for await (const event of pipe.events({ signal })) {
      for (const feature of features) feature.handle(event);
      if (event.type !== "message") showMembers();
    }
    return pipe.closed;
  };

  showMatch(true);
  showLink(pipes, signal);
  byId("leave", HTMLButtonElement).addEventListener("click", () => void leave(), { signal });
  const lines = new Chat(chat, signal);
  const ending = await Promise.race([
    follow(chat, lines),
    talkIn(voice, roster, showMembers, signal),
    follow(video, new Camera(video, roster, signal)),
    follow(files, new FileSender(files, transfers, signal), new FileReceiver(files, transfers)),
  ]).finally(() => {
    over.abort();
    return leave();
  });
  return `${explain(ending, endings)} ${lines.undelivered ? "Your last line may not have been delivered." : ""}`.trim();
}
