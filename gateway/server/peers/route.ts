import { setTimeout as sleep } from "node:timers/promises";
import type { Way } from "../../client/remote/call.js";
import type { Channel } from "../../protocol/channel.js";
import { type FumehoodError, isDisconnect } from "../../protocol/errors.js";
import { abortable } from "../../protocol/waiting.js";
import type { Principal } from "../../sandboxes/principal.js";

/** Long enough for a gateway that has died to be replaced. */
const PATIENCE_MS = 30_000;
const RETRY_MS = 200;

/** What a call between gateways has around its input. */
export interface Forwarded<Input = unknown> {
  from: string;
  principal: Principal;
  hops: number;
  input: Input;
}

/** The way for one call to whichever gateway holds its sandbox or thread, as that changes. */
export class Route implements Way {
  ended?: FumehoodError;
  private readonly gone = new AbortController();
  private link?: Channel;
  private wrapped?: Way["channel"];
  private number?: number;

  /** `known` is the channel to the last known holder, and `find` looks for the present one. */
  constructor(
    private readonly sender: Omit<Forwarded, "input">,
    known: Channel | undefined,
    private readonly find: () => Promise<Channel>,
  ) {
    if (known) this.use(known);
  }

  get channel(): Way["channel"] {
    return this.wrapped;
  }

  async connected(signal?: AbortSignal): Promise<NonNullable<Way["channel"]>> {
    const stop = AbortSignal.any([this.gone.signal, ...(signal ? [signal] : [])]);
    for (const giveUpAt = Date.now() + PATIENCE_MS; ; await abortable(sleep(RETRY_MS), stop)) {
      try {
        return this.use(await abortable(this.find(), stop));
      } catch (error) {
        if (stop.aborted || !isDisconnect(error) || Date.now() > giveUpAt) throw error;
      }
    }
  }

  /** A quota's refusal is for the caller to see. After any other, the holder may be another. */
  async pause(signal: AbortSignal | undefined, refusal: FumehoodError): Promise<void> {
    if (!isDisconnect(refusal)) throw refusal;
    this.wrapped = undefined;
    await abortable(sleep(RETRY_MS), signal);
  }

  /** The caller's own connection was cut. Unlike a cancel, that leaves a command running. */
  disconnect(reason: FumehoodError): void {
    this.ended = reason;
    this.gone.abort(reason);
    if (this.number === undefined) return;
    this.link?.call("disconnect", { ...this.sender, input: { call: this.number } }).catch(() => {});
  }

  private use(link: Channel): NonNullable<Way["channel"]> {
    this.link = link;
    this.wrapped = {
      call: (operation, input, options) => {
        this.number = (input as { call?: number }).call;
        return link.call(operation, { ...this.sender, input }, options);
      },
    };
    return this.wrapped;
  }
}
