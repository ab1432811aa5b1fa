import { element } from "../common/dom";
import { formatCount } from "./format";
import type { FleetHistory } from "./history";
import { setText } from "./widgets";

/** The broker's lists leave out what was on a dead relay, which may only be cut off from it and still in play. */
export function deadNote(history: FleetHistory): { node: HTMLElement; draw: () => void } {
  const node = element("p", { className: "note caveat", role: "status" });
  const draw = () => {
    const dead = history.relays.filter(({ state }) => state === "dead").map(({ id }) => id);
    const which = dead.length === 1 ? `relay ${dead.join()}, which is` : `${formatCount(dead.length)} relays, which are`;
    setText(node, dead.length === 0 ? "" : `This leaves out whatever was on ${which} dead.`);
  };
  return { node, draw };
}
