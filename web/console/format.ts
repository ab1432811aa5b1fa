import { formatBytes, messageOf } from "../common/format";
import type { RelayRef } from "./api";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Stands for a figure that is not known, which is not zero. */
export const unknown = "–";

export const formatCount = (count: number) => whole.format(count);
export const formatByteRate = (perSecond: number) => `${formatBytes(perSecond)}/s`;
export const formatRate = (perSecond: number) => `${rough.format(Math.round(perSecond * 10) / 10)}/s`;
export const formatRelay = (relay: RelayRef) => `${relay.id} (${relay.region})`;

export function formatAge(milliseconds: number): string {
  const seconds = Math.ceil(milliseconds / 1000);
  return seconds < 120 ? `${seconds} s` : `${formatCount(Math.floor(seconds / 60))} min`;
}

export function sentenceOf(error: unknown): string {
  const message = messageOf(error);
  return `${message.charAt(0).toUpperCase()}${message.slice(1)}.`;
}

export function sum<T>(items: Iterable<T>, valueOf: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += valueOf(item);
  return total;
}
