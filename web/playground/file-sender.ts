import type { Pipe, PipeEvent } from "culvert";
import { maxFileSize, sendFile } from "culvert/files";
import { formatBytes } from "../common/format.js";
import { pickFiles } from "./file-picker.js";
import { notify, withdraw } from "./notice.js";
import { explain } from "./problem.js";
import type { TransferList } from "./transfer-list.js";
import { TransferRow } from "./transfer-row.js";

const nobody = "Nobody else is here to get the file. Open this page in another tab.";

/** Sends the player's files to everyone. `culvert receive` speaks the same. */
export class FileSender {
  readonly #pipe: Pipe;
  readonly #list: TransferList;
  /** Each transfer under way, and its receiver. */
  readonly #running = new Map<TransferRow, string>();

  constructor(pipe: Pipe, list: TransferList, signal: AbortSignal) {
    this.#pipe = pipe;
    this.#list = list;
    pickFiles((file) => void this.#send(file), signal);
  }

  handle(event: PipeEvent): void {
    if (event.type === "message" || event.type === "stream") return;
    if (event.type === "joined") withdraw(nobody);
    for (const [row, player] of this.#running) row.say(this.#obstacleTo(player));
  }

  async #send(file: File): Promise<void> {
    if (file.size > maxFileSize) {
      notify(`“${file.name}” is too large. A page can send at most ${formatBytes(maxFileSize)}.`);
      return;
    }
    const players = this.#pipe.members.map(({ player }) => player);
    if (players.length === 0) {
      notify(nobody);
      return;
    }
    const transfers = new Map(players.map((player) => {
      const row = this.#list.add(new TransferRow(file.name, file.size, "to", player));
      return [player, { row, canceled: new AbortController() }];
    }));
    const end = (player: string, words: string, failed = false): void => {
      const row = transfers.get(player)?.row;
      if (row && this.#running.delete(row)) row.end(words, failed);
    };
    const fail = (player: string, error: unknown): void => end(player, this.#explain(error, player), true);
    const cancel = (player: string): void => {
      transfers.get(player)?.canceled.abort();
      end(player, "Canceled");
    };
    const cancelAll = (): void => players.forEach(cancel);
    for (const [player, { row }] of transfers) {
      row.start({ Cancel: () => cancel(player), ...(players.length > 1 && { "Cancel for all": cancelAll }) });
      row.say(this.#obstacleTo(player));
      this.#running.set(row, player);
    }
    await sendFile(this.#pipe, file, players, {
      joinWait: 120_000, // a receiver who is away is as worth waiting for before the first byte as after it
      signalFor: (player) => transfers.get(player)?.canceled.signal,
      onProgress: (at) => transfers.get(at.player)?.row.advance(at),
      onResult: ({ player, error }) => (error ? fail(player, error) : end(player, "Sent")),
    }).catch((error: unknown) => {
      for (const player of players) fail(player, error);
    });
  }

  /** Says why a transfer stands still, if it does. */
  #obstacleTo(player: string): string {
    if (this.#pipe.self.away) return "Waiting for the connection…";
    const member = this.#pipe.members.find((each) => each.player === player);
    if (!member) return `${player} has left. Waiting for them to return…`;
    return member.away ? `${player} is away. Waiting for them to return…` : "";
  }

  #explain(error: unknown, player: string): string {
    if (this.#pipe.error) return "Not sent, as you are no longer in the match.";
    if (error instanceof DOMException) return "The file cannot be read. Check that it is still there, and send it again.";
    return explain(error, { no_such_member: `Not sent, as ${player} did not return.`, canceled: `${player} canceled it.` });
  }
}
