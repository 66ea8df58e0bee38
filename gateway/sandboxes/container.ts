import type { Engine } from "../engine/engine.js";
import type { IncomingCall } from "../protocol/channel.js";
import { FumehoodError } from "../protocol/errors.js";
import type { ExecutorOperationName, Output, Parsed } from "../protocol/operations.js";
import { abortable } from "../protocol/waiting.js";
import { Connection, type ConnectionCall, SILENCE_MS } from "./connection.js";

const BOOT_DEADLINE_MS = 30_000;
/** During a call, pings show a stopped executor soon, and keep a proxy from dropping a silent command. */
const BUSY_PING_MS = 1000;
/** What a dead client had sent can arrive after our hello and spoil the first try. The second allows for a busy box. */
const REATTACH_DEADLINES_MS = [3000, SILENCE_MS];

export interface ContainerOwner {
  engine: Engine;
  sandboxId: string;
  epoch: number;
  /** The longest that the executor may go without hearing from us. */
  pingEveryMs: number;
  proxy(call: IncomingCall): Promise<void>;
  onLost(why: string): void;
}

/** A running container, as the gateway sees it. It attaches again if only the connection was cut. */
export class Container {
  /** Why it can no longer be used. */
  lost?: string;
  /** How often the connection has been cut. */
  cuts = 0;
  /** Whether it has been told which CAs to trust. */
  hasCertificates = false;
  private connection?: Connection;
  private reattaching?: Promise<void>;
  private acknowledged: string[] = [];
  private sincePingMs = 0;

  constructor(
    readonly id: string,
    private readonly owner: ContainerOwner,
  ) {}

  get ready(): boolean {
    return !this.lost && !this.reattaching;
  }

  /** Starts a container that was just created. */
  async boot(): Promise<void> {
    const { engine, epoch } = this.owner;
    const connection = this.newConnection();
    try {
      await connection.attach(engine, this.id);
      const [greeted] = await Promise.all([connection.greet(epoch, BOOT_DEADLINE_MS), engine.start(this.id)]);
      if (!greeted || connection.closed) {
        const said = connection.stderr.trim();
        throw new FumehoodError("engine_failed", `The sandbox's executor did not start${said ? `: ${said}` : ""}.`, {
          hint: "Check the sandbox's image, workdir, runtime and limits.",
        });
      }
      this.connection = connection;
    } catch (error) {
      connection.close("it did not start");
      throw error;
    }
  }

  /** Attaches to a container that is running already. False if it is not, or does not answer. */
  async join(): Promise<boolean> {
    const { engine, epoch } = this.owner;
    for (const deadlineMs of REATTACH_DEADLINES_MS) {
      if (this.lost || !(await engine.isRunning(this.id))) break;
      const connection = this.newConnection();
      const attempt = async (): Promise<unknown> => {
        await connection.attach(engine, this.id);
        return (await connection.greet(epoch, deadlineMs)) && connection.call("ping", { acknowledge: [] });
      };
      const answered = await abortable(attempt(), AbortSignal.timeout(deadlineMs)).catch(() => false);
      if (answered && !connection.closed && !this.lost) {
        this.connection = connection;
        return true;
      }
      connection.close("it did not answer");
    }
    return false;
  }

  /** Whether the container is still usable, once any attempt to attach again has ended. */
  async settled(): Promise<boolean> {
    await this.reattaching;
    return !this.lost;
  }

  async call<Name extends ExecutorOperationName>(
    operation: Name,
    input: Parsed<Name>,
    options?: ConnectionCall,
  ): Promise<Output<Name>> {
    if (this.reattaching) await this.reattaching;
    return (this.connection as Connection).call(operation, input, options);
  }

  /** Lets the executor forget a job. It travels with the next command or ping, which saves a message. */
  acknowledge(jobId: string): void {
    this.acknowledged.push(jobId);
  }

  takeAcknowledged(): string[] {
    return this.acknowledged.splice(0);
  }

  /** Undefined if the container is lost. */
  async status(): Promise<Output<"status"> | undefined> {
    await this.ping();
    return this.call("status", {}).catch(() => undefined);
  }

  tick(elapsedMs: number): void {
    if (!this.ready) return;
    this.connection?.tick(elapsedMs);
    this.sincePingMs += elapsedMs;
    const isWaitedOn = this.connection?.busy || this.acknowledged.length > 0;
    const due = this.sincePingMs >= Math.min(this.owner.pingEveryMs, isWaitedOn ? BUSY_PING_MS : Infinity);
    if (due) void this.ping();
  }

  /** Ends the calls in flight, and tells the owner. */
  lose(why: string): void {
    if (this.lost) return;
    this.detach(why);
    this.owner.onLost(why);
  }

  /** Ends the calls in flight. The container itself is the caller's to deal with. */
  detach(why: string, error?: FumehoodError): void {
    this.lost ??= why;
    this.connection?.close(why, { error });
  }

  private async ping(): Promise<void> {
    this.sincePingMs = 0;
    // A failure closes the connection, which is dealt with there.
    await this.call("ping", { acknowledge: this.takeAcknowledged() }).catch(() => {});
  }

  private newConnection(): Connection {
    const connection: Connection = new Connection(this.owner.sandboxId, this.owner.proxy, (why, cut) => {
      if (connection !== this.connection) return;
      if (cut && !this.lost) this.reattaching = this.reattach();
      else this.lose(why);
    });
    return connection;
  }

  private async reattach(): Promise<void> {
    this.cuts++;
    const why = await this.join().then(
      (joined) => (joined ? undefined : "it exited or was removed"),
      (error) => FumehoodError.from(error).reason.replace(/^The/, "the").replace(/\.$/, ""),
    );
    this.reattaching = undefined;
    if (why) this.lose(why);
  }
}
