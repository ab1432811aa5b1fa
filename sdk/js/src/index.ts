export { Client, type ClientOptions } from "./client.js";
export { CulvertError, type CulvertErrorOptions } from "./error.js";
export type { PipeEvent, PipeMessage } from "./events.js";
export type { Pipe, SendOptions, Stats } from "./pipe.js";
export { findRegion, type FindRegionOptions, type Measurement, type Region, type RegionReport } from "./regions.js";
export type { PipeStream, StreamOffer } from "./stream.js";
export type { TransportName } from "./transport/transport.js";
export type { Abortable, Bytes, Delivery, Member, Permissions, Sendable, Ticket } from "./types.js";
