import { BOUNDS, MIB } from "./bounds.js";

/** Every error code, with its HTTP status and what to do about it. */
export const ERRORS = {
  invalid_input: { status: 400, hint: "Correct the input and try again." },
  file_not_found: { status: 404, hint: "Check the path." },
  is_directory: { status: 400, hint: "Name a file instead." },
  not_directory: { status: 400, hint: "Check the folders in the path." },
  not_regular_file: { status: 400, hint: "Use a command to work with pipes, sockets and devices." },
  permission_denied: { status: 403, hint: "Change its mode, or use another path." },
  read_only: { status: 403, hint: "Write in the workspace, /tmp or the home folder." },
  no_match: { status: 409, hint: "Read the file again and copy the text exactly." },
  multiple_matches: { status: 409, hint: "Add surrounding text to single one out, or replace all." },
  file_changed: { status: 409, hint: "Read it again, and make the change to what it holds now." },
  too_large: { status: 413, hint: "Work on a smaller part." },
  disk_full: { status: 507, hint: "Remove files that are no longer needed." },
  key_reused: { status: 409, hint: "Use a new idempotency key for each different call." },
  sandbox_not_found: { status: 404, hint: "Check its name, or make a new one." },
  sandbox_exists: { status: 409, hint: "Choose another name." },
  sandbox_busy: { status: 409, hint: "Close it there, or let the processes share a gateway." },
  sandbox_lost: { status: 503, hint: "Check whether the call took effect before you repeat it." },
  files_lost: { status: 410, hint: "Start over with destroy() or with hood.sandbox(name, { fresh: true })." },
  snapshot_not_found: { status: 404, hint: "List the sandbox's snapshots to see their ids." },
  snapshot_damaged: { status: 500, hint: "Use another snapshot, and check the place where snapshots are stored." },
  process_not_found: { status: 404, hint: "List the sandbox's processes to see their ids." },
  port_closed: { status: 502, hint: "Start the server in the sandbox first." },
  host_not_allowed: {
    status: 403,
    hint: "The sandbox's owner can allow a host: with network.allow or setNetwork(), or with --allow on `fumehood run`, `agent` or `network`.",
  },
  address_not_allowed: {
    status: 403,
    hint: "The operator can name such a host in egress.private; `fumehood run` has --allow-private.",
  },
  host_mismatch: { status: 421, hint: "Make a connection to each host." },
  host_unreachable: { status: 502, hint: "Check the name, and the gateway's network, proxy and CA." },
  secret_not_found: { status: 404, hint: "`fumehood secret ls` lists them." },
  thread_not_found: { status: 404, hint: "Create it first." },
  thread_exists: { status: 409, hint: "Choose another id." },
  thread_busy: {
    status: 409,
    hint: "Wait for the run or cancel it, or set multitask_strategy to enqueue or interrupt.",
  },
  model_unavailable: { status: 400, hint: "Set the provider's key where the agent runs." },
  unauthorized: { status: 401, hint: "Ask the operator for a token, which `fumehood token create` makes." },
  forbidden: { status: 403, hint: "Ask the operator." },
  not_found: { status: 404, hint: "The gateway describes its routes at /openapi.json." },
  quota_exceeded: { status: 403, hint: "Destroy sandboxes that are no longer needed, or ask the operator for more." },
  queue_full: { status: 429, hint: "Try again shortly." },
  rate_limited: { status: 429, hint: "Try again shortly." },
  gateway_unavailable: { status: 503, hint: "Check that `fumehood serve` is running, and its address." },
  engine_unavailable: {
    status: 503,
    hint: "Start Docker or correct DOCKER_HOST; `fumehood doctor` checks the set-up.",
  },
  engine_failed: { status: 502, hint: "`fumehood doctor` checks the set-up." },
  image_unavailable: { status: 502, hint: "Check the image's name and this machine's access to its registry." },
  image_unusable: { status: 400, hint: "Choose another image." },
  storage_failed: { status: 500, hint: "Check the data folder, or choose another with dataDir or FUMEHOOD_DATA_DIR." },
  closed: { status: 503, hint: "Open Fumehood again." },
  failed: { status: 500, hint: "Remove the cause and try again." },
} as const satisfies Record<string, { status: number; hint: string }>;

export type ErrorCode = keyof typeof ERRORS;

/** How long to wait before repeating a call that was refused with a 429, or by a gateway that is restarting. */
export const RETRY_AFTER_MS = 1000;

/** An error as it travels in a channel or rests in the journal. */
export interface SerializedError {
  code: ErrorCode;
  reason: string;
  hint: string;
}

const BRAND = Symbol.for("fumehood.error");

/** The only error that Fumehood throws. Its message is the reason followed by the hint. */
export class FumehoodError extends Error {
  override readonly name = "FumehoodError";
  readonly code: ErrorCode;
  readonly reason: string;
  readonly hint: string;

  constructor(code: ErrorCode, reason: string, options: { hint?: string; cause?: unknown } = {}) {
    const hint = options.hint ?? ERRORS[code].hint;
    super(`${reason} ${hint}`, "cause" in options ? { cause: options.cause } : undefined);
    this.code = code;
    this.reason = reason;
    this.hint = hint;
  }

  get status(): number {
    return ERRORS[this.code].status;
  }

  get [BRAND](): true {
    return true;
  }

  /** Unlike `instanceof`, this holds across two copies of the package. */
  static isInstance(error: unknown, code?: ErrorCode): error is FumehoodError {
    return error instanceof Error && BRAND in error && (!code || (error as FumehoodError).code === code);
  }

  static from(error: unknown): FumehoodError {
    if (FumehoodError.isInstance(error)) return error;
    return new FumehoodError("failed", sentence(error), { cause: error });
  }

  static revive({ code, reason, hint }: SerializedError): FumehoodError {
    return new FumehoodError(code, reason, { hint });
  }

  toJSON(): SerializedError {
    return { code: this.code, reason: this.reason, hint: this.hint };
  }
}

export function inputTooLarge(): FumehoodError {
  return new FumehoodError("too_large", `A call's input is limited to ${BOUNDS.inputBytes / MIB} MiB of JSON.`);
}

/** Whether a call ended only because its caller and the gateway lost each other. What it started goes on. */
export function isDisconnect(error: unknown): boolean {
  return FumehoodError.isInstance(error, "gateway_unavailable");
}

/** Another library's error as a sentence that can stand in one of ours. */
export function sentence(error: unknown): string {
  const text = (error instanceof Error ? error.message : String(error)).trim();
  return text.endsWith(".") ? text : `${text}.`;
}
