import { byId } from "../common/dom.js";
import { notify } from "./notice.js";

/** Passes on each file that the player chooses or drops, until the signal aborts. */
export function pickFiles(take: (file: File) => void, signal: AbortSignal): void {
  const input = byId("file", HTMLInputElement);
  const chosen = (): void => {
    notify();
    for (const file of input.files ?? []) take(file);
    input.value = "";
  };
  const dropped = (items: Iterable<DataTransferItem>): void => {
    notify();
    for (const item of items) {
      const file = item.getAsFile();
      if (file && item.webkitGetAsEntry()?.isDirectory) notify(`“${file.name}” is a folder. Drop the files in it, or zip it first.`);
      else if (file) take(file);
    }
  };
  const drag = (event: DragEvent): void => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop") dropped(event.dataTransfer.items);
  };
  byId("choose", HTMLButtonElement).addEventListener("click", () => input.click(), { signal });
  input.addEventListener("change", chosen, { signal });
  for (const type of ["dragover", "dragleave", "drop"] as const) document.addEventListener(type, drag, { signal });
}
