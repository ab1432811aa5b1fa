import { CulvertError, type Pipe, type PipeEvent, type StreamOffer } from "culvert";
import { Downloads, type FileOffer } from "culvert/files";
import { notify } from "./notice.js";
import { explain, Problem } from "./problem.js";
import type { TransferList } from "./transfer-list.js";
import { TransferRow } from "./transfer-row.js";

/** A file that has yet to arrive whole. When it resumes it keeps its row, which the latest try writes to. */
interface Arrival {
  row: TransferRow;
  latest: StreamOffer;
}

/** Takes the files that others send. `culvert send` speaks the same. */
export class FileReceiver {
  readonly #pipe: Pipe;
  readonly #list: TransferList;
  readonly #downloads = new Downloads();
  readonly #arrivals = new Map<string, Arrival>();

  constructor(pipe: Pipe, list: TransferList) {
    this.#pipe = pipe;
    this.#list = list;
  }

  handle(event: PipeEvent): void {
    if (event.type === "stream") void this.#receive(event.offer);
  }

  async #receive(stream: StreamOffer): Promise<void> {
    const canceled = new AbortController();
    const { signal } = canceled;
    let key = "";
    const ownRow = (): TransferRow | undefined => {
      const arrival = this.#arrivals.get(key);
      return arrival?.latest === stream ? arrival.row : undefined;
    };
    const accept = (offer: FileOffer): boolean => {
      key = JSON.stringify([offer.from, offer.name, offer.sha256]);
      const row = this.#rowFor(key, offer);
      this.#arrivals.set(key, { row, latest: stream });
      row.start({ Cancel: () => canceled.abort() });
      return true;
    };
    try {
      const { file } = await this.#downloads.receive(stream, { signal, accept, onProgress: (at) => ownRow()?.advance(at) });
      const row = ownRow();
      row?.offer(file);
      if (row) this.#arrivals.delete(key);
    } catch (error) {
      ownRow()?.end(signal.aborted ? "Canceled" : this.#explain(error, stream.player), !signal.aborted);
    }
  }

  /** It throws, with words for the sender, if the page can hold no more. */
  #rowFor(key: string, { from, name, size }: FileOffer): TransferRow {
    for (const [old, { row }] of this.#arrivals) if (!row.item.isConnected) this.#arrivals.delete(old);
    const { row } = this.#arrivals.get(key) ?? {};
    if (row?.state !== "running" && !this.#list.hasRoomFor(size)) {
      notify(`“${name}” from ${from} was refused, as too many files are unsaved. Save or discard some, and ask for it again.`);
      throw new Problem("the receiver has too many unsaved files");
    }
    return row ?? this.#list.add(new TransferRow(name, size, "from", from));
  }

  #explain(error: unknown, player: string): string {
    if (this.#pipe.error) return "Not received, as you are no longer in the match.";
    const here: Record<string, string> = {
      canceled: `${player} canceled it.`,
      disk_full: "Not received, as too much was coming at once. Ask for it again.",
    };
    const mayResume = error instanceof CulvertError && error.temporary && !(error.reason in here);
    return mayResume ? `Interrupted. It goes on if ${player} sends the rest.` : explain(error, here);
  }
}
