/** Returns the same numbers from 0 to 1 for the same seed. */
export function seeded(seed: number): () => number {
  return () => (seed = (seed * 48271) % 2147483647) / 2147483647;
}
