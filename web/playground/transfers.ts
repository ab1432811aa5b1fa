import { CulvertError, type Pipe, type PipeEvent, type StreamOffer } from "culvert";
import { Downloads, type FileOffer, type Progress, sendFile } from "culvert/files";
import { byId, element } from "../common/dom.js";
import { formatBytes, messageOf } from "../common/format.js";
import { notify } from "./notice.js";

/** Older rows go, and the files that they hold. */
const maxRows = 20;

class Row {
  readonly #bar = element("progress");
  readonly #outcome = element("span", { className: "quiet" });
  readonly item: HTMLLIElement;
  #url = "";

  constructor(name: string, size: number, direction: "to" | "from", player: string) {
    const detail = element("span", { className: "quiet" }, ` ${formatBytes(size)} ${direction} `, element("bdi", {}, player));
    this.#bar.ariaLabel = name;
    this.item = element("li", {}, element("span", {}, element("bdi", {}, name), detail), this.#bar, this.#outcome);
  }

  readonly advance = ({ done, size }: Progress): void => {
    this.#bar.hidden = false;
    this.#bar.value = size === 0 ? 1 : done / size;
    this.#outcome.replaceChildren();
  };

  end(outcome: Node | string, failed = false): void {
    this.#bar.hidden = true;
    this.#outcome.className = failed ? "problem" : "quiet";
    this.#outcome.replaceChildren(outcome);
  }

  offer(file: File): void {
    // With this type a browser saves the file, and never shows it as a page of this origin.
    URL.revokeObjectURL(this.#url);
    this.#url = URL.createObjectURL(new Blob([file], { type: "application/octet-stream" }));
    this.end(element("a", { href: this.#url, download: file.name }, "Save"));
  }

  remove(): void {
    URL.revokeObjectURL(this.#url);
    this.item.remove();
  }
}

/** Files to and from everyone. `culvert send` and `culvert receive` speak the same. */
export class Transfers {
  readonly #pipe: Pipe;
  readonly #downloads = new Downloads();
  readonly #rows = new Map<unknown, Row>();

  constructor(pipe: Pipe, signal: AbortSignal) {
    this.#pipe = pipe;
    const input = byId("file", HTMLInputElement);
    const sendAll = (files?: FileList | null): void => [...(files ?? [])].forEach((file) => void this.#send(file).catch(notify));
    const chosen = (): void => {
      sendAll(input.files);
      input.value = "";
    };
    const drag = (event: DragEvent): void => {
      event.preventDefault();
      document.body.classList.toggle("dragging", event.type === "dragover");
      if (event.type === "drop") sendAll(event.dataTransfer?.files);
    };
    byId("choose", HTMLButtonElement).addEventListener("click", () => input.click(), { signal });
    input.addEventListener("change", chosen, { signal });
    for (const type of ["dragover", "dragleave", "drop"] as const) document.addEventListener(type, drag, { signal });
    signal.addEventListener("abort", () => this.#rows.forEach((row) => row.remove()));
  }

  handle(event: PipeEvent): void {
    if (event.type === "stream") void this.#receive(event.offer);
  }

  async #send(file: File): Promise<void> {
    const players = this.#pipe.members.filter(({ away }) => !away).map(({ player }) => player);
    if (players.length === 0) throw new Error("Nobody else is here to get the file. Open this page in another tab.");
    notify();
    const rows = new Map(players.map((player) => [player, this.#add({}, new Row(file.name, file.size, "to", player))]));
    const results = await sendFile(this.#pipe, file, players, { onProgress: (at) => rows.get(at.player)?.advance(at) }).catch(
      (error: unknown) => players.map((player) => ({ player, error })),
    );
    for (const { player, error } of results) rows.get(player)?.end(error ? messageOf(error) : "Sent", Boolean(error));
  }

  async #receive(stream: StreamOffer): Promise<void> {
    let row: Row | undefined;
    const accept = ({ from, name, size, sha256 }: FileOffer): boolean => {
      const key = JSON.stringify([from, name, sha256]); // a transfer that resumes keeps its row
      row = this.#rows.get(key) ?? this.#add(key, new Row(name, size, "from", from));
      return true;
    };
    try {
      const { file } = await this.#downloads.receive(stream, { accept, onProgress: (at) => row?.advance(at) });
      if (row?.item.isConnected) row.offer(file);
    } catch (error) {
      row?.end(error instanceof CulvertError && error.temporary ? "Interrupted" : messageOf(error), true);
    }
  }

  #add(key: unknown, row: Row): Row {
    this.#rows.set(key, row);
    byId("transfers", HTMLUListElement).prepend(row.item);
    for (const [oldKey, old] of this.#rows) {
      if (this.#rows.size > maxRows && this.#rows.delete(oldKey)) old.remove();
    }
    return row;
  }
}
