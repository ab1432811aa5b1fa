import { Deferred } from "../async.js";
import { CulvertError, messageOf } from "../error.js";
import { encode, type Request } from "./codec.js";
import { closure, unreachable } from "./errors.js";

/** Silence is counted in ticks, so that the time for which the page was frozen does not count. */
const tick = 5000;
const ticksToAnswer = 3;
const ticksOfSilence = 12;

/** How long data may sit unsent before the socket counts as behind, in milliseconds. */
const maxWait = 150;

export interface Listener {
  message(message: ArrayBuffer): void;
  /** Called once, and not after `close`. */
  lost(error: CulvertError): void;
}

/** One WebSocket to a relay, which opens with the key and some requests. */
export class Socket {
  /** Whether the relay has had all that was sent. It settles once the socket has closed. */
  readonly closed = new Deferred<boolean>();
  readonly #ws: WebSocket;
  readonly #watchdog: ReturnType<typeof setInterval>;
  #listener: Listener | undefined;
  #opened = false;
  #answered = false;
  #silentTicks = 0;
  #sent = 0;
  /** A count of bytes sent, and its time, which is kept until all of those have left. */
  #mark = { sent: 0, at: 0 };

  constructor(url: string, key: string, requests: Request[], listener: Listener) {
    try {
      this.#ws = new WebSocket(url);
    } catch (cause) {
      const cure = "the URL must be ws:// or wss://, and wss:// on a page loaded over https://";
      throw new CulvertError("unreachable", `cannot open ${url}: ${cure} (${messageOf(cause)})`, { cause });
    }
    this.#listener = listener;
    this.#ws.binaryType = "arraybuffer";
    this.#ws.onopen = () => {
      this.#opened = true;
      this.#ws.send(key);
      for (const request of requests) this.send(request);
    };
    this.#ws.onmessage = ({ data }: MessageEvent<unknown>) => {
      if (!(data instanceof ArrayBuffer)) return;
      this.#answered ||= data.byteLength > 0;
      if (this.#answered) this.#silentTicks = 0;
      this.#listener?.message(data);
    };
    this.#ws.onclose = ({ reason, wasClean }) => {
      this.closed.resolve(wasClean || !this.#opened);
      this.#lose(this.#opened ? closure(reason) : unreachable(url));
    };
    this.#watchdog = setInterval(() => {
      if (++this.#silentTicks < (this.#answered ? ticksOfSilence : ticksToAnswer)) return;
      const timeout = new CulvertError("timeout", "the relay stopped answering", { temporary: true });
      this.#lose(this.#opened ? timeout : unreachable(url));
    }, tick);
  }

  get unsent(): number {
    return this.#ws.bufferedAmount;
  }

  /** Whether what is sent now would be late. */
  isBehind(): boolean {
    const now = performance.now();
    if (this.#sent - this.unsent >= this.#mark.sent) this.#mark = { sent: this.#sent, at: now };
    return now - this.#mark.at > maxWait;
  }

  send(request: Request): void {
    if (this.#ws.readyState !== WebSocket.OPEN) return; // the loss is about to be reported
    const message = encode(request);
    this.#sent += message.length;
    this.#ws.send(message);
  }

  /** Says goodbye after what was sent, and reports nothing more. */
  close(): void {
    this.#listener = undefined;
    clearInterval(this.#watchdog);
    this.#ws.close();
  }

  #lose(error: CulvertError): void {
    const listener = this.#listener;
    this.close();
    listener?.lost(error);
  }
}
