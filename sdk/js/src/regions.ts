import { abortable, Deferred, ignore, withDeadline } from "./async.js";
import { fetchJSON } from "./broker.js";
import { browser } from "./browser.js";
import type { Platform } from "./platform.js";
import type { Dial } from "./transport/transport.js";
import type { Abortable } from "./types.js";
import { encode, FrameReader } from "./wire/frames.js";

const maxRegions = 128;
const probes = 8;
/** Covers a handshake and a few probes from across the world. */
const patience = 2000;

/** A place that has relays. */
export interface Region {
  id: string;
  /** For showing to players. */
  name: string;
  /** The share of its capacity that is in use, from 0 to 1. */
  load: number;
  probe: { udp?: string; http?: string; certificateHashes?: string[] };
}

export interface Measurement {
  id: string;
  rttMs: number;
  /** 1 for a region that did not answer, and otherwise 0: a browser's probes are repaired, and show loss as delay. */
  loss: number;
}

export interface RegionReport {
  /** Empty if no region has room, or none answered. */
  best: string;
  /** Best first. Scores are in milliseconds. */
  ranking: { region: string; score: number; reason: string; unreached?: number }[];
  regions: Region[];
  /** For the game server, which puts each player's in its request for tickets. */
  measurements: { regions: Measurement[] };
}

export interface FindRegionOptions extends Abortable {
  /** The region in use, which is kept unless another is clearly better. */
  current?: string;
  /** The hash of the key of a broker with no certificate. Only Node can check it. */
  brokerPin?: string | undefined;
}

/** Fetches a broker's regions, probes them all at once, within 2 s, and ranks them for this player. It needs no ticket. */
export function findRegion(brokerURL: string, options?: FindRegionOptions): Promise<RegionReport> {
  return findRegionOn(browser, brokerURL, options);
}

/** @internal */
export async function findRegionOn(platform: Platform, brokerURL: string, { current, brokerPin: pin, signal }: FindRegionOptions = {}): Promise<RegionReport> {
  const listed = await fetchJSON<Pick<RegionReport, "regions">>(brokerURL, "/v1/regions", { platform, pin, signal });
  const regions = listed.regions.slice(0, maxRegions);
  const measurements = { regions: await Promise.all(regions.map((region) => measure(platform, region, signal))) };
  const call = { method: "POST", body: { players: [measurements], current }, platform, pin, signal };
  const { best, ranking } = await fetchJSON<Pick<RegionReport, "best" | "ranking">>(brokerURL, "/v1/regions/best", call);
  return { best, ranking, regions, measurements };
}

type Probe = () => Promise<void>;

async function measure(platform: Platform, { id, probe: { udp, http, certificateHashes = [] } }: Region, outer?: AbortSignal): Promise<Measurement> {
  const times: number[] = [];
  await withDeadline(patience, Error, outer, async (signal) => {
    // A page can pin a relay's own certificate only for WebTransport.
    const dial = platform.dials.webtransport;
    const pinned = dial && udp !== undefined && (certificateHashes.length > 0 || http === undefined);
    const probe = pinned ? await overWebTransport(dial, udp, certificateHashes, signal) : overHTTP(platform, http ?? "", certificateHashes, signal);
    await probe(); // it pays for the handshakes
    while (times.length < probes) {
      const began = performance.now();
      await probe();
      times.push(performance.now() - began);
    }
  }).catch(ignore);
  const median = times.sort((a, b) => a - b)[(times.length - 1) >> 1];
  return median === undefined ? { id, rttMs: 0, loss: 1 } : { id, rttMs: Math.round(median * 10) / 10, loss: 0 };
}

function overHTTP(platform: Platform, url: string, certificates: string[], signal: AbortSignal): Probe {
  return async () => {
    const { status } = await platform.fetch(url, { signal }, { certificates });
    if (status !== 204) throw new Error(`the probe got ${status}`); // a proxy's error page is no region close by
  };
}

/** Pings on a connection that joins nothing. */
async function overWebTransport(dial: Dial, address: string, hashes: string[], signal: AbortSignal): Promise<Probe> {
  const transport = await dial(`https://${address}/v1/pipes`, hashes, signal);
  signal.addEventListener("abort", () => transport.close());
  const reader = new FrameReader();
  let [id, answered] = [0, new Deferred<undefined>()];
  transport.onBytes = (chunk) => {
    if ([...reader.read(chunk)].some(({ type }) => type === "pong")) answered.resolve(undefined);
  };
  transport.write(encode({ type: "hello", capabilities: 0 }));
  return () => {
    answered = new Deferred();
    transport.write(encode({ type: "ping", id: ++id }));
    return abortable(answered.promise, signal);
  };
}
