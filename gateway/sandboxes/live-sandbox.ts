import { setImmediate as nextTurnOfEventLoop } from "node:timers/promises";
import { FumehoodError } from "../protocol/errors.js";
import type { Output } from "../protocol/operations.js";
import { abortable } from "../protocol/waiting.js";
import type { SandboxRow, Spec } from "../storage/sandbox-table.js";
import type { Slot } from "./admission.js";
import { Container } from "./container.js";
import { containerKey, containerSpec } from "./launch.js";
import { sandboxNotFound } from "./leases.js";
import { SandboxNetwork } from "./network/sandbox-network.js";
import { isLossOfFiles, lostNotice, stoppedNotice } from "./notices.js";
import { isTransient, NOBODY } from "./principal.js";
import type { Services } from "./services.js";
import { snapshotAtRest } from "./snapshots/at-rest.js";
import { BoxTree } from "./snapshots/box-tree.js";
import { History } from "./snapshots/history.js";
import { planRebuild } from "./snapshots/rebuild.js";
import { collectResults, recordLoss } from "./unclaimed.js";

/** One sandbox's lifecycle in this process: its lease, and the containers that come and go under it. */
export class LiveSandbox {
  container?: Container;
  readonly network: SandboxNetwork;
  /** Calls that are waiting for the container or using it. */
  callers = 0;
  idleSince = Date.now();
  /** True while it is giving up its container, so that a slot is about to be free. */
  stopping = false;
  private users = 0;
  private slot?: Slot;
  private ended?: FumehoodError;
  /** Ends a wait for a slot, or work on a snapshot, when the sandbox is destroyed or Fumehood closes. */
  private interrupted = new AbortController();
  private lastFailure?: { error: unknown };
  private turns = 0;
  private lastTurn: Promise<unknown> = Promise.resolve();

  constructor(
    /** Current while this process holds the lease. */
    public row: SandboxRow,
    private readonly services: Services,
  ) {
    this.network = new SandboxNetwork(this, services);
  }

  get atRest(): boolean {
    return this.callers === 0 && this.turns === 0 && !this.services.leases.holds(this.row.id);
  }

  /** Runs `work` on the sandbox's container, first getting one if need be. */
  async use<T>(signal: AbortSignal | undefined, work: (container: Container) => Promise<T>): Promise<T> {
    this.callers++;
    let container: Container | undefined;
    try {
      // Two turns span a poll of the sockets. A call sent to a container that has already gone would be in doubt.
      await nextTurnOfEventLoop();
      await nextTurnOfEventLoop();
      await this.services.leases.keepUp();
      signal?.throwIfAborted();
      let usable = this.container?.ready && !this.outdated && !this.ended && !this.row.restoring;
      while (!usable) {
        await abortable(this.bringUpInTurn(signal), signal);
        usable = this.container !== undefined;
      }
      container = this.container as Container;
      this.users++;
      return await work(container);
    } finally {
      if (container) this.users--;
      this.idleSince = Date.now();
      if (--this.callers === 0) this.services.onIdle();
    }
  }

  /** Work on snapshots goes one piece at a time. Once it has its turn, a restore is not cancelled half way. */
  withHistory<T>(signal: AbortSignal | undefined, work: (history: History) => Promise<T>): Promise<T> {
    return this.use(signal, (container) =>
      this.inTurn(async () => {
        signal?.throwIfAborted();
        const history = this.historyOn(container);
        await history.finishRestore();
        return work(history);
      }),
    );
  }

  /** Runs `work` with the lease, while nothing else changes the sandbox's state. */
  holding(work: () => Promise<void>): Promise<void> {
    return this.inTurn(async () => {
      await this.hold();
      await work();
    });
  }

  change(changes: Partial<SandboxRow>): Promise<void> {
    return this.holding(() => this.save(changes));
  }

  /** From the spec as it is by then, so that two changes at once do not undo each other. */
  async changeSpec(change: (spec: Spec) => Spec): Promise<void> {
    await this.holding(async () => {
      await this.save({ spec: change(this.row.spec) });
      this.network.enforce();
    });
    // For what is running already. If this fails the container is lost, and the next one is equipped anew.
    await this.network.equip(this.container).catch(() => {});
  }

  /** Unlike new limits this cannot wait for running jobs, which could go on writing. */
  setReadOnly(readOnly: string[]): Promise<void> {
    return this.holding(async () => {
      if (String(readOnly) === String(this.row.spec.readOnly ?? [])) return;
      const why = "because its read-only folders changed";
      await this.stop(why, await this.collect());
      if (this.row.containerId) await this.removeContainer(stoppedNotice(why));
      await this.save({ spec: { ...this.row.spec, readOnly } });
    });
  }

  /** Gives a pooled sandbox its identity. False if the name is taken. */
  claim(changes: Partial<SandboxRow> & { tenant: string }): Promise<boolean> {
    this.slot?.chargeTo(changes.tenant);
    this.idleSince = Date.now();
    return this.trySave({ ...changes, notice: null });
  }

  /** The loss that nobody has been told of yet, once. */
  async takeNotice(): Promise<string | undefined> {
    const { notice } = this.row;
    if (!notice) return undefined;
    this.row = { ...this.row, notice: null };
    await this.services.table.update(this.row, { notice: null });
    return notice;
  }

  /** Records the results that no call is waiting for. Returns the container's status, if it has one. */
  async collect(): Promise<Output<"status"> | undefined> {
    return this.container && collectResults(this.row.id, this.container, this.services);
  }

  /** Resolves when the changes of state that are under way have ended. */
  async settled(): Promise<void> {
    await this.lastTurn;
  }

  /** Takes over the container that a dead process left running, or removes it. */
  recover(): Promise<void> {
    return this.holding(async () => {
      if (this.container || !this.row.containerId) return;
      if (this.services.admission.hasRoomFor(this.row.tenant)) await this.withSlot(undefined, () => this.adopt());
      // Another gateway may have room.
      else if (!this.services.peers) await this.removeContainer(stoppedNotice("to make room for others"));
    });
  }

  /** Gives up the container, unless a call has come or a job still runs. */
  release(why: string): Promise<void> {
    this.stopping = true;
    return this.inTurn(async () => {
      const { idleSince } = this;
      const status = await this.collect();
      const isIdle = (): boolean => this.callers === 0 && this.idleSince === idleSince && !status?.runningJobs;
      const { container } = this;
      const history = (signal: AbortSignal): History => this.historyOn(container as Container, signal);
      const wanted = isIdle() && container?.ready;
      const snapshot = wanted
        ? await snapshotAtRest(this.row, history, this.interrupted.signal, this.services)
        : undefined;
      if (isIdle()) await this.stop(why, status, status?.hasProcessesOrTmpFiles ? undefined : snapshot);
      this.idleSince = Date.now();
    }).finally(() => {
      this.stopping = false;
      // If it had to stay, another may be able to make room.
      this.services.onIdle();
    });
  }

  /** For good, as Fumehood closes. The files stay. */
  close(reason: FumehoodError): Promise<void> {
    this.end(reason);
    return this.inTurn(async () => this.stop("when Fumehood closed", await this.collect()));
  }

  /** Lets go of the container and leaves it running, for the next gateway to adopt. */
  leave(reason: FumehoodError): Promise<void> {
    this.end(reason);
    return this.inTurn(async () => {
      // Its answer shows that all that was sent has arrived.
      await this.container?.status();
      this.surrender(reason);
    });
  }

  destroy(): Promise<void> {
    const { engine, table, leases } = this.services;
    this.interrupted.abort(sandboxNotFound());
    return this.inTurn(async () => {
      try {
        if (!leases.holds(this.row.id)) this.row = await leases.acquire(this.row.id);
      } finally {
        this.interrupted = new AbortController();
      }
      this.ended = sandboxNotFound();
      try {
        // First, so that a sweep finishes the work if this process dies or the engine fails.
        await this.save(NOBODY);
        this.container?.detach("the sandbox was destroyed");
        await this.removeContainer();
        for (const { id } of await engine.list(this.row.id)) await engine.remove(id);
        const volumes = [this.row.workspaceVolume, this.row.homeVolume];
        const removed = await Promise.all(volumes.map((id) => engine.removeVolume(id)));
        if (!removed.includes(false)) await table.delete(this.row.id);
      } finally {
        await leases.release(this.row);
      }
    });
  }

  /** Another process has the lease now, and with it the container. */
  surrender(reason?: FumehoodError): void {
    this.container?.detach("another process took the sandbox over", reason);
    this.container = undefined;
    this.freeSlot();
  }

  private end(reason: FumehoodError): void {
    this.ended ??= reason;
    this.interrupted.abort(reason);
  }

  private historyOn(container: Container, signal = this.interrupted.signal): History {
    const held = { row: () => this.row, save: this.save.bind(this), box: new BoxTree(container, signal) };
    return new History(held, this.services.snapshots);
  }

  private get outdated(): boolean {
    return this.row.containerSpec !== containerKey(this.row.spec, this.services.settings);
  }

  /** Changes of state happen one at a time. Unless it is transient, it keeps its lease only while it has a container. */
  private inTurn<T>(change: () => Promise<T>): Promise<T> {
    this.turns++;
    const done = this.lastTurn.then(change).finally(async () => {
      if (--this.turns === 0 && !this.container && !isTransient(this.row)) await this.services.leases.release(this.row);
    });
    this.lastTurn = done.catch(() => {});
    return done;
  }

  private bringUpInTurn(signal: AbortSignal | undefined): Promise<void> {
    const earlierFailure = this.lastFailure;
    return this.inTurn(async () => {
      // Calls that queued behind a failing start share its error, and do not each wait out the engine again.
      if (this.lastFailure !== earlierFailure) throw this.lastFailure?.error;
      signal?.throwIfAborted();
      try {
        await this.bringUp(signal);
      } catch (error) {
        if (!signal?.aborted) this.lastFailure = { error };
        throw error;
      }
    });
  }

  private async bringUp(signal: AbortSignal | undefined): Promise<void> {
    await this.hold();
    if (this.container && !(await this.container.settled())) await this.removeLost(this.container);
    if (!this.container && this.row.containerId) await this.withSlot(signal, () => this.adopt());
    if (this.container && this.outdated && this.users === 0) await this.stopIfDone();
    if (!this.container) await this.withSlot(signal, () => this.launch());
    if (!this.row.restoring) return;
    await this.historyOn(this.container as Container).finishRestore();
    // Its folders may have to be read-only again.
    await this.bringUp(signal);
  }

  private async hold(): Promise<void> {
    if (this.ended) throw this.ended;
    if (!this.services.leases.holds(this.row.id)) this.row = await this.services.leases.acquire(this.row.id);
  }

  private async withSlot(signal: AbortSignal | undefined, getContainer: () => Promise<void>): Promise<void> {
    const { admission, places } = this.services;
    if (this.row.tenant === NOBODY.tenant && admission.room === 0) throw new Error("The pool never waits for a slot.");
    const stopWaiting = AbortSignal.any([this.interrupted.signal, ...(signal ? [signal] : [])]);
    this.slot = await admission.acquire(this.row.tenant, stopWaiting);
    // It may have been taken from the pool meanwhile.
    this.slot.chargeTo(this.row.tenant);
    try {
      if (this.row.tenant !== NOBODY.tenant) await places?.wait(this.row, stopWaiting);
      await getContainer();
    } finally {
      if (!this.container) this.freeSlot();
      if (!this.row.containerId) await places?.leave(this.row.id);
    }
  }

  private async launch(): Promise<void> {
    const { engine, settings } = this.services;
    const { restoring, spec } = this.row;
    const row = restoring ? { ...this.row, spec: { ...spec, readOnly: [] } } : this.row;
    let containerId: string;
    try {
      containerId = await engine.create(containerSpec(row, settings));
    } catch (error) {
      await this.save(await planRebuild(error, row, this.services));
      return this.launch();
    }
    const container = this.track(containerId);
    try {
      await this.save({ containerId, volumesExist: 1, restingAt: null });
      await container.boot();
      await this.save({ containerSpec: containerKey(row.spec, settings) });
      this.container = container;
    } catch (error) {
      container.detach("it did not start");
      await this.removeContainer(undefined, containerId);
      throw error;
    }
  }

  private async adopt(): Promise<void> {
    const container = this.track(this.row.containerId as string);
    if (await container.join()) this.container = container;
    else await this.removeContainer(lostNotice("the process that held it ended"));
  }

  private track(containerId: string): Container {
    const { engine, settings } = this.services;
    const container: Container = new Container(containerId, {
      engine,
      sandboxId: this.row.id,
      epoch: this.row.leaseEpoch,
      pingEveryMs: settings.orphanTimeoutMs / 4,
      proxy: (call) => this.network.serve(call),
      onLost: () => this.inTurn(() => this.removeLost(container)).catch(() => {}),
    });
    return container;
  }

  private async removeLost(container: Container): Promise<void> {
    if (this.container !== container) return;
    this.services.observer.containerLost(this.row, container.lost as string);
    await this.removeContainer(lostNotice(container.lost as string));
  }

  /** An outdated container goes once it has finished its jobs and handed over their results. */
  private async stopIfDone(): Promise<void> {
    const before = await this.container?.status();
    if (before?.runningJobs || (await this.services.journal.awaitsAny(this.row.id, before?.finishedJobs ?? []))) return;
    const status = await this.collect();
    if (!status?.runningJobs && this.users === 0) await this.stop("because its image or limits changed", status);
  }

  /** The caller is told only if that costs something. Without a status, it may have. */
  private async stop(why: string, status: Output<"status"> | undefined, restingAt?: string): Promise<void> {
    const { container } = this;
    if (!container) return;
    const harmless = status && status.runningJobs === 0 && !status.hasProcessesOrTmpFiles;
    container.detach(`it was stopped ${why}`);
    await this.removeContainer(harmless ? undefined : stoppedNotice(why));
    if (restingAt) await this.save({ restingAt });
  }

  private async removeContainer(notice?: string, containerId = this.row.containerId): Promise<void> {
    this.container = undefined;
    try {
      const isNews = notice && this.row.containerSpec && !isLossOfFiles(this.row.notice);
      await this.save({ containerId: null, containerSpec: null, ...(isNews && { notice }) });
      if (containerId) await recordLoss(this.row.id, this.services);
      // If this fails, the executor exits by itself for want of a gateway, or a later sweep removes it.
      if (containerId) await this.services.engine.remove(containerId).catch(() => {});
      await this.services.places?.leave(this.row.id);
    } finally {
      this.freeSlot();
    }
  }

  private freeSlot(): void {
    this.slot?.free();
    this.slot = undefined;
  }

  private async save(changes: Partial<SandboxRow>): Promise<void> {
    if (await this.trySave(changes)) return;
    throw new FumehoodError("sandbox_busy", "Another process has taken the sandbox over.");
  }

  /** Only the changes are taken over: a claim overlaps a start, and PostgreSQL's two answers come in either order. */
  private async trySave(changes: Partial<SandboxRow>): Promise<boolean> {
    const saved = await this.services.table.update(this.row, changes);
    if (saved) this.row = { ...this.row, ...changes };
    return saved !== undefined;
  }
}
