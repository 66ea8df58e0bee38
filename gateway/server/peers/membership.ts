import { setTimeout as sleep } from "node:timers/promises";
import type { Member, Members } from "../../storage/postgres-members.js";

const BEAT_MS = 1000;
/** A gateway is replaced once another has beaten this often in a row without seeing it do so. */
const MISSED_BEATS = 8;
/** Sooner than that, one that cannot reach the database lets go of its containers. */
const CUT_OFF_MS = 5000;

export interface Watcher {
  /** Makes sure that the member can no longer act on a container. Its leases are freed after that. */
  shutOut(member: Member): Promise<void>;
  onLeft(member: Member): void;
  onCutOff(): void;
  onReplaced(): never;
  onFailure(error: unknown): void;
}

/** Shows the others that this gateway lives, and replaces those that do not. */
export class Membership {
  private known = new Map<string, Member & { missed: number }>();
  private readonly replacing = new Set<string>();
  private readonly stopped = new AbortController();
  private beating?: Promise<void>;

  constructor(
    private readonly members: Members,
    private readonly watcher: Watcher,
  ) {}

  get count(): number {
    return Math.max(1, this.known.size);
  }

  has(holder: string): boolean {
    return this.known.get(holder)?.state === "live";
  }

  /** Undefined unless it lives, as far as anyone knows. */
  async addressOf(holder: string): Promise<string | undefined> {
    const member = this.known.get(holder) ?? (await this.members.get(holder));
    return member?.state === "live" ? member.address : undefined;
  }

  async start(): Promise<void> {
    // What a gateway that ran alone has left.
    await this.members.remove("");
    this.beating = this.beatUntilStopped();
  }

  async leave(): Promise<void> {
    this.stopped.abort();
    await this.beating;
    await this.members.remove(this.members.holder);
  }

  private async beatUntilStopped(): Promise<void> {
    const { signal } = this.stopped;
    const cutOff = setTimeout(() => this.watcher.onCutOff(), CUT_OFF_MS);
    while (!signal.aborted) {
      try {
        this.see(await this.members.beat());
        cutOff.refresh();
      } catch (error) {
        // The others may have been unable to beat too.
        for (const member of this.known.values()) member.missed = 0;
        this.watcher.onFailure(error);
      }
      await sleep(BEAT_MS, undefined, { signal }).catch(() => {});
    }
    clearTimeout(cutOff);
  }

  private see(members: Member[]): void {
    const before = this.known;
    const missedBy = ({ holder, beats }: Member): number => {
      const last = before.get(holder);
      return last?.beats === beats ? last.missed + 1 : 0;
    };
    this.known = new Map(members.map((member) => [member.holder, { ...member, missed: missedBy(member) }]));
    if (!this.has(this.members.holder)) this.watcher.onReplaced();
    for (const member of before.values()) if (!this.known.has(member.holder)) this.watcher.onLeft(member);
    for (const member of this.known.values()) {
      if ((member.state === "live" && member.missed < MISSED_BEATS) || this.replacing.has(member.holder)) continue;
      this.replacing.add(member.holder);
      void this.replace(member)
        .catch((error) => this.watcher.onFailure(error))
        .finally(() => this.replacing.delete(member.holder));
    }
  }

  /** Any gateway may do any step of it again, so one that dies half way loses nothing. */
  private async replace(seen: Member): Promise<void> {
    const member = await this.members.markReplaced(seen);
    if (!member || member.state === "live") return;
    await this.members.disconnect(member);
    await this.watcher.shutOut(member);
    await this.members.remove(member.holder);
    if (this.known.delete(member.holder)) this.watcher.onLeft(member);
  }
}
