// What "culvert" is in Node: the same, over sockets that can check a pin.
import { Client as BrowserClient, type ClientOptions } from "../client.js";
import { type FindRegionOptions, findRegionOn, type RegionReport } from "../regions.js";
import { node } from "./platform.js";

export * from "../index.js";

/** A client over WebSockets that check a ticket's pins. It has no WebTransport or sealed datagrams, and follows no `HTTPS_PROXY`. */
export class Client extends BrowserClient {
  constructor(options: ClientOptions = {}) {
    super({ transports: ["websocket"], ...options, platform: node });
  }
}

export const findRegion = (brokerURL: string, options?: FindRegionOptions): Promise<RegionReport> => findRegionOn(node, brokerURL, options);
