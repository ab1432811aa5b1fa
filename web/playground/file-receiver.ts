import { CulvertError, type Pipe, type PipeEvent, type StreamOffer } from "culvert";
import { Downloads, type FileOffer } from "culvert/files";
import { notify } from "./notice.js";
import { explain, Problem } from "./problem.js";
import type { TransferList } from "./transfer-list.js";
import { TransferRow } from "./transfer-row.js";

/** A file that has yet to arrive whole. When it resumes it keeps its row, which the latest try writes to. */
interface Arrival {
  offer: FileOffer;
  row: TransferRow;
  latest: StreamOffer;
  interrupted: boolean;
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
    // Rows outlast the match, and a Cancel that stayed in one would keep every part in memory.
    void pipe.closed.then((error) => {
      for (const arrival of this.#arrivals.values()) if (arrival.interrupted) this.#fail(arrival, error);
    });
  }

  handle(event: PipeEvent): void {
    if (event.type === "stream") void this.#receive(event.offer);
  }

  async #receive(stream: StreamOffer): Promise<void> {
    const canceled = new AbortController();
    const { signal } = canceled;
    let key = "";
    const own = (): Arrival | undefined => {
      const arrival = this.#arrivals.get(key);
      return arrival?.latest === stream ? arrival : undefined;
    };
    const accept = (offer: FileOffer): boolean => {
      key = JSON.stringify([offer.from, offer.name, offer.sha256]);
      const row = this.#rowFor(key, offer);
      this.#arrivals.set(key, { offer, row, latest: stream, interrupted: false });
      row.start({ Cancel: () => canceled.abort() });
      return true;
    };
    try {
      const { file } = await this.#downloads.receive(stream, { signal, accept, onProgress: (at) => own()?.row.advance(at) });
      const row = own()?.row;
      row?.offer(file);
      if (row) this.#arrivals.delete(key);
    } catch (error) {
      const arrival = own();
      if (arrival && signal.aborted) this.#cancel(arrival);
      else if (arrival) this.#fail(arrival, error);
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

  #cancel(arrival: Arrival): void {
    this.#downloads.discard(arrival.offer);
    arrival.interrupted = false;
    arrival.row.end("Canceled", false);
  }

  #fail(arrival: Arrival, error: unknown): void {
    const { row, offer } = arrival;
    const here: Record<string, string> = {
      canceled: `${offer.from} canceled it.`,
      disk_full: "Not received, as too much was coming at once. Ask for it again.",
    };
    arrival.interrupted = error instanceof CulvertError && error.temporary && !(error.reason in here);
    if (this.#pipe.error) row.end("Not received, as you are no longer in the match.", true);
    else if (arrival.interrupted) row.end(`Interrupted. It goes on if ${offer.from} sends the rest.`, true, { Cancel: () => this.#cancel(arrival) });
    else row.end(explain(error, here), true);
  }
}
