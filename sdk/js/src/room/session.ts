import { Deferred } from "../async.js";
import { CulvertError } from "../error.js";
import type { Abortable, Bytes } from "../types.js";
import { decode, type Notice, type Request } from "./codec.js";
import { refusal } from "./errors.js";
import { Events, type RoomEvent } from "./events.js";
import { Socket } from "./socket.js";

/** Which relay to use. The signal bounds the entering alone. */
export interface RelayOptions extends Abortable {
  /** What the relay prints as "Rooms for web", or `findRoom` returns. */
  url: string;
  /** The relay's connection key. */
  key: string;
}

export interface JoinOptions extends RelayOptions {
  /** Leave when asked to host, so that the next client is asked at once. The protocol has no way to refuse and stay. */
  declinePromotion?: boolean;
}

/** In the order of Blitz's game channels. */
export const deliveries = ["reliable", "unreliable", "sequenced"] as const;

const maxClients = 0xffff;

/** A place in a room, as the relay's messages change it. A socket keeps its role for life, so a promotion takes two. */
export class Session {
  readonly entered = new Deferred<undefined>();
  readonly ended = new Deferred<CulvertError>();
  readonly events = new Events();
  readonly clients = new Set<number>();
  readonly options: JoinOptions;
  socket: Socket;
  role: "none" | "client" | "candidate" | "claimant" | "host" = "none";
  hostAway = false;
  code = "";
  hostToken = "";
  error: CulvertError | undefined;
  #claimToken = "";

  constructor(options: JoinOptions, playerKey: Bytes, request: Request) {
    this.options = { ...options };
    if (request.type === "ClientJoin") this.code = request.roomCode.toUpperCase();
    this.socket = this.#connect({ type: "PlayerKey", key: playerKey }, request);
  }

  /** The first reason stands. */
  end(error: CulvertError): void {
    if (this.error) return;
    this.error = error;
    this.socket.close();
    this.clients.clear();
    this.events.push({ type: "closed", error });
    this.entered.reject(error);
    this.ended.resolve(error);
  }

  /** Reports a client's going, once. */
  forget(id: number): void {
    if (this.clients.delete(id)) this.#emit({ type: "disconnected", from: id });
  }

  #connect(...requests: Request[]): Socket {
    return new Socket(this.options.url, this.options.key, requests, {
      message: (message) => {
        const notice = decode(message, this.role === "host");
        if (notice) this.#receive(notice);
      },
      lost: (error) => {
        if (this.role !== "candidate") {
          this.end(error);
          return;
        }
        this.role = "claimant";
        this.socket = this.#connect({ type: "HostClaim", roomCode: this.code, claimToken: this.#claimToken });
      },
    });
  }

  /** What is not meant for the role is ignored. */
  #receive(notice: Notice): void {
    if (notice.type === "Error") {
      this.end(refusal(notice.code));
    } else if (this.role === "host") {
      this.#receiveAsHost(notice);
    } else if (notice.type === "Disconnected") {
      this.end(new CulvertError("kicked", "removed from the room, or its host has left", { remote: true }));
    } else if (this.role === "client") {
      this.#receiveAsClient(notice);
    } else if (this.role !== "candidate") {
      this.#receiveAnswer(notice);
    }
  }

  #receiveAnswer(notice: Notice): void {
    if (notice.type === "RoomCreated") {
      if (this.role === "claimant") this.#emit({ type: "promoted" });
      this.code = notice.roomCode;
      this.hostToken = notice.hostToken;
      this.role = "host";
      this.entered.resolve(undefined);
    } else if (this.role === "none" && notice.type === "JoinSuccess") {
      this.role = "client";
      this.entered.resolve(undefined);
    } else if (this.role === "none" && notice.type === "HostPromoted") {
      this.#answerOffer(notice.claimToken);
    }
  }

  #receiveAsClient(notice: Notice): void {
    if (notice.type === "ClientData") {
      this.#deliver(0, notice.gameChannel, notice.payload);
    } else if (notice.type === "HostPromoted") {
      this.#answerOffer(notice.claimToken);
    } else if (notice.type === (this.hostAway ? "HostAvailable" : "HostUnavailable")) {
      // Only changes count, as a relay repeats HostUnavailable for each candidate that it tries.
      this.hostAway = !this.hostAway;
      this.#emit({ type: this.hostAway ? "hostUnavailable" : "hostAvailable" });
    }
  }

  /** The claim follows the relay's close. */
  #answerOffer(claimToken: string): void {
    if (this.options.declinePromotion) {
      this.end(new CulvertError("promotion_declined", "left the room rather than become its host"));
      return;
    }
    this.role = "candidate";
    this.#claimToken = claimToken;
    this.socket.send({ type: "HostPromotionAck", roomCode: this.code, claimToken });
  }

  #receiveAsHost(notice: Notice): void {
    // Unreliable data can overtake its sender's Connected, or trail its Disconnected.
    if (notice.type === "HostData" && this.clients.has(notice.clientId)) {
      this.#deliver(notice.clientId, notice.gameChannel, notice.payload);
    } else if (notice.type === "Disconnected") {
      this.forget(notice.clientId);
    } else if (notice.type === "Connected" && !this.clients.has(notice.clientId)) {
      if (this.clients.size === maxClients) {
        this.end(new CulvertError("protocol_error", "the relay announced more clients than a room can hold"));
        return;
      }
      this.clients.add(notice.clientId);
      this.#emit({ type: "connected", from: notice.clientId });
    }
  }

  #deliver(from: number, channel: number, data: Bytes): void {
    const delivery = deliveries[channel];
    if (delivery) this.#emit({ type: "message", from, data, delivery });
  }

  #emit(event: RoomEvent): void {
    this.events.push(event);
    if (this.events.overflowing) this.end(new CulvertError("slow_receiver", "64 MiB of events were not taken"));
  }
}
