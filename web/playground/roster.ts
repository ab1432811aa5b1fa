import type { Member } from "culvert";
import { byId, element } from "../common/dom.js";

/** One player's place on the page. */
export class Tile {
  readonly item: HTMLLIElement;
  readonly #canvas = element("canvas", { hidden: true, role: "img" });
  readonly #meter = element("meter", { max: 1, value: 0 });
  readonly #suffix: HTMLSpanElement;

  constructor(player: string, suffix: string) {
    this.#canvas.ariaLabel = `Camera of ${player}`;
    this.#meter.ariaLabel = `Voice of ${player}`;
    this.#suffix = element("span", {}, suffix);
    const [initial = ""] = player.toUpperCase();
    this.item = element(
      "li",
      {},
      element("div", { className: "picture" }, element("span", { ariaHidden: "true" }, initial), this.#canvas),
      element("div", { className: "caption" }, element("span", {}, element("bdi", {}, player), this.#suffix), this.#meter),
    );
  }

  setAway(away: boolean): void {
    this.item.classList.toggle("away", away);
    this.#suffix.textContent = away ? " (away)" : "";
  }

  /** With no frame, the picture goes. */
  show(frame?: VideoFrame): void {
    this.#canvas.hidden = !frame;
    if (!frame) return;
    if (this.#canvas.width !== frame.displayWidth) this.#canvas.width = frame.displayWidth;
    if (this.#canvas.height !== frame.displayHeight) this.#canvas.height = frame.displayHeight;
    this.#canvas.getContext("2d")?.drawImage(frame, 0, 0);
  }

  showSpeaking(speaking: boolean): void {
    this.#meter.value = Number(speaking);
  }
}

/** The players who are in any of the pipes. */
export class Roster {
  readonly #list = byId("roster", HTMLUListElement);
  readonly #tiles = new Map<string, Tile>();
  readonly #self: string;
  readonly own: Tile;

  constructor(self: string) {
    this.#self = self;
    this.own = new Tile(self, " (you)");
    this.#list.replaceChildren(this.own.item);
  }

  tile(player: string): Tile {
    let tile = this.#tiles.get(player);
    if (!tile) {
      this.#tiles.set(player, (tile = new Tile(player, "")));
      this.#list.append(tile.item);
    }
    return tile;
  }

  showSpeaking(player: string, speaking: boolean): void {
    (player === this.#self ? this.own : this.#tiles.get(player))?.showSpeaking(speaking);
  }

  /** A player is away only if it is so in all its pipes. */
  show(members: Member[]): void {
    const players = members.map(({ player }) => player);
    const present = new Set(members.filter(({ away }) => !away).map(({ player }) => player));
    for (const player of players) this.tile(player).setAway(!present.has(player));
    for (const [player, { item }] of this.#tiles) {
      if (!players.includes(player) && this.#tiles.delete(player)) item.remove();
    }
  }
}
