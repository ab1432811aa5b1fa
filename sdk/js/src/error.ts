export interface CulvertErrorOptions extends ErrorOptions {
  temporary?: boolean;
  retryAfter?: number;
  remote?: boolean;
  status?: number;
}

/** A refusal or a close: a reason for programs, and a message that tells people the cure. */
export class CulvertError extends Error {
  override readonly name = "CulvertError";
  /** Such as `token_spent` or `kicked`. Later versions add reasons. */
  readonly reason: string;
  /** The message without its reason. */
  readonly detail: string;
  /** Whether trying again may work, no sooner than `retryAfter` milliseconds. */
  readonly temporary: boolean;
  readonly retryAfter: number;
  /** Whether the other end said so. */
  readonly remote: boolean;
  /** The HTTP status of a broker's refusal, and otherwise 0. */
  readonly status: number;

  constructor(reason: string, detail = "", options: CulvertErrorOptions = {}) {
    super(detail ? `${reason}: ${detail}` : reason, options);
    this.reason = reason;
    this.detail = detail;
    this.temporary = options.temporary ?? false;
    this.retryAfter = options.retryAfter ?? 0;
    this.remote = options.remote ?? false;
    this.status = options.status ?? 0;
  }
}

export function reasonOf(error: unknown): string {
  return error instanceof CulvertError ? error.reason : "";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function protocolError(detail: string): CulvertError {
  return new CulvertError("protocol_error", detail);
}
