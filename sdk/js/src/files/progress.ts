/** How much of a file the receiver has. */
export interface Progress {
  /** The member at the other end. */
  player: string;
  name: string;
  /** What the receiver had when this try began. `done` includes it. */
  resumed: number;
  done: number;
  size: number;
}
