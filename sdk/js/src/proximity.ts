import { maxHeard } from "./hearing.js";

/** A place in the game's world, in any unit. */
export interface Position {
  x: number;
  y: number;
  z?: number;
}

/** Turns players' positions into lists for `Pipe.setHearing`. Keep one for each pipe, since it remembers who heard whom. */
export class Proximity {
  #near = new Map<string, Map<string, number>>();

  /** Two players start to hear each other within the range, and stop past it and the margin, so that nobody flickers at the edge. */
  constructor(
    readonly range: number,
    readonly margin = range / 10,
  ) {
    if (!(range > 0 && margin >= 0)) throw new RangeError("the range must be above 0, and the margin not below it");
  }

  /** Lists the nearest 200 in range of each player. One who has dropped out since the last call gets an empty list. */
  update(positions: ReadonlyMap<string, Position>): Map<string, string[]> {
    const reach = this.range + this.margin;
    const near = new Map([...positions.keys()].map((player) => [player, new Map<string, number>()]));
    const players = [...positions].filter(([, { x }]) => Number.isFinite(x)).sort(([, a], [, b]) => a.x - b.x);
    players.forEach(([a, from], i) => {
      for (let next = players[++i]; next && next[1].x - from.x <= reach; next = players[++i]) {
        const [b, to] = next;
        const distance = Math.hypot(to.x - from.x, to.y - from.y, (to.z ?? 0) - (from.z ?? 0));
        if (distance <= (this.#near.get(a)?.has(b) ? reach : this.range)) {
          near.get(a)?.set(b, distance);
          near.get(b)?.set(a, distance);
        }
      }
    });
    const nearest = (player: string): string[] =>
      [...(near.get(player) ?? [])].sort(([, a], [, b]) => a - b).slice(0, maxHeard).map(([other]) => other).sort();
    const lists = new Map([...this.#near.keys(), ...near.keys()].map((player) => [player, nearest(player)]));
    this.#near = near;
    return lists;
  }
}
