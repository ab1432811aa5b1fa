/** Drops the space that a file leaves around a key. A blank one is refused, since anyone could sign with it. */
export function checkedKey(apiKey: string): string {
  if (typeof apiKey !== "string" || !/^[!-~]+$/.test(apiKey.trim())) throw new TypeError("apiKey must be one of the broker's API keys");
  return apiKey.trim();
}
