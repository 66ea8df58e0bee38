import type { Socket } from "node:net";
import type { ApiRequest } from "../../agent/api.js";
import { RemoteCall } from "../../client/remote/call.js";
import { MasterKey } from "../../egress/master-key.js";
import type { Channel, ChannelOptions } from "../../protocol/channel.js";
import { isDisconnect } from "../../protocol/errors.js";
import type { Target } from "../../protocol/hosts.js";
import type { DispatchOptions } from "../../protocol/operations.js";
import { abortable } from "../../protocol/waiting.js";
import { newHolder } from "../../sandboxes/leases.js";
import type { Peers } from "../../sandboxes/peers.js";
import type { Principal } from "../../sandboxes/principal.js";
import { sweep } from "../../sandboxes/sweep.js";
import { schemaOf } from "../../storage/open.js";
import { type Member, Members } from "../../storage/postgres-members.js";
import { SandboxTable } from "../../storage/sandbox-table.js";
import { ThreadTable } from "../../storage/thread-table.js";
import { ChannelCalls } from "../channel-calls.js";
import type { Gateway } from "../gateway.js";
import type { Monitor } from "../monitor.js";
import type { ServerSettings } from "../settings.js";
import { Links, unreachable } from "./links.js";
import { Membership } from "./membership.js";
import { receiveResponse, sendResponse } from "./responses.js";
import { type Forwarded, Route } from "./route.js";

/** A holder that has just changed costs one more. Past this, the first gateway starts over. */
const MAX_HOPS = 3;
const MAX_REMEMBERED = 10_000;

/** This gateway among others on one database: it sends them the calls that are theirs, and takes over from the dead. */
export class PeerGateways implements Peers {
  readonly holder = newHolder();
  members!: Members;
  private membership!: Membership;
  private address = "";
  private readonly links: Links;
  private readonly ready = Promise.withResolvers<Gateway>();
  private gateway?: Gateway;
  /** The last known holders of others' sandboxes. A stale one takes the sandbox back, or passes the call on. */
  private readonly holders = new Map<string, Pick<Member, "holder" | "address">>();
  private readonly senders = new Map<Socket, string>();

  constructor(
    private readonly settings: ServerSettings,
    private readonly monitor: Monitor,
  ) {
    const { dataDir, secretsKey } = settings.config;
    this.links = new Links(new MasterKey(dataDir, secretsKey).derive("peers"), (socket) => this.accept(socket));
  }

  get count(): number {
    return this.membership.count;
  }

  async join(address: Target): Promise<void> {
    const { monitor, holder } = this;
    // All that it remembers may be wrong by now, so it does no clean-up, and is started again by whatever started it.
    const onReplaced = (): never => {
      monitor.log.fatal("other gateways have taken this one's place, since it did not answer");
      process.exit(1);
    };
    this.address = await this.links.listen(address);
    const url = this.settings.config.databaseUrl as string;
    this.members = await Members.join(url, schemaOf("gateway"), { holder, address: this.address }, onReplaced);
    this.membership = new Membership(this.members, {
      shutOut: (member) => this.shutOut(member),
      onLeft: (member) => void this.takeOver(member).catch((error) => monitor.backgroundFailure(error)),
      onCutOff: () => this.gateway?.host.registry.letGo(unreachable("The gateway cannot reach its database.")),
      onFailure: (error) => monitor.backgroundFailure(error),
      onReplaced,
    });
    await this.membership.start();
  }

  serve(gateway: Gateway): void {
    this.gateway = gateway;
    this.ready.resolve(gateway);
  }

  /** Once it has let go of its containers, and before its database closes. */
  async leave(): Promise<void> {
    await this.membership?.leave().catch((error) => this.monitor.backgroundFailure(error));
    this.links.close();
    await this.members?.close();
  }

  exclusively<T>(tenant: string, work: () => Promise<T>): Promise<T> {
    return this.members.exclusively(tenant, work);
  }

  async isElsewhere(sandboxId: string, { hops }: DispatchOptions): Promise<boolean> {
    const known = this.holders.get(sandboxId);
    if (known && !hops && this.membership.has(known.holder)) return true;
    const holder = await this.holderOfSandbox(sandboxId);
    const address = holder && holder !== this.holder ? await this.membership.addressOf(holder) : undefined;
    if (this.holders.size >= MAX_REMEMBERED) this.holders.clear();
    if (holder && address) this.holders.set(sandboxId, { holder, address });
    else this.holders.delete(sandboxId);
    return address !== undefined;
  }

  async forward(
    sandboxId: string,
    { caller, name, input, options }: Parameters<Peers["forward"]>[1],
  ): Promise<unknown> {
    const { signal, hops = 0 } = options;
    signal?.throwIfAborted();
    const known = this.links.channelTo(this.holders.get(sandboxId)?.address ?? "");
    const route = new Route(this.sender(caller, hops), known, async () => {
      this.holders.delete(sandboxId);
      return this.channelTo(await this.holderOfSandbox(sandboxId));
    });
    const [cancelled, cut] = [new AbortController(), new AbortController()];
    const onAbort = (): void => {
      const isCut = isDisconnect(signal?.reason);
      if (isCut) route.disconnect(signal?.reason);
      (isCut ? cut : cancelled).abort(signal?.reason);
    };
    signal?.addEventListener("abort", onAbort);
    const answer = new RemoteCall(route, name, input, { ...options, signal: cancelled.signal }).run();
    return abortable(answer, cut.signal).finally(() => signal?.removeEventListener("abort", onAbort));
  }

  /** A request that may have arrived is not sent again, since it could start a second run. */
  async forwardThread(threadId: string, principal: Principal, request: ApiRequest, hops: number): Promise<Response> {
    const threads = new ThreadTable(this.members.storage.database);
    const find = async (): Promise<Channel> => this.channelTo(await threads.holderOf({ ...principal, threadId }));
    const channel = await new Route(this.sender(principal, hops), undefined, find).connected();
    return receiveResponse((options) => channel.call("threads", request, options));
  }

  private sender(principal: Principal, hops: number): Omit<Forwarded, "input"> {
    if (hops >= MAX_HOPS) throw unreachable("The call's sandbox or thread is moving between gateways.");
    return { from: this.holder, principal, hops: hops + 1 };
  }

  private async holderOfSandbox(id: string): Promise<string | null> {
    return (await new SandboxTable(this.members.storage.database).get(id))?.leaseHolder ?? null;
  }

  /** What nobody holds any longer goes to this gateway itself. */
  private async channelTo(holder: string | null): Promise<Channel> {
    const address = holder ? await this.membership.addressOf(holder) : this.address;
    if (!address) throw unreachable("The gateway that had it is being replaced.");
    return this.links.open(address);
  }

  private accept(socket: Socket): NonNullable<ChannelOptions["handle"]> {
    let calls: ChannelCalls | undefined;
    socket.on("close", () => this.senders.delete(socket));
    return async (operation, given, incoming) => {
      const { from, principal, hops, input } = given as Forwarded;
      const gateway = this.gateway ?? (await this.ready.promise);
      calls ??= new ChannelCalls(gateway.calls);
      this.senders.set(socket, from);
      if (operation === "cancel" || operation === "disconnect") return calls.find(input)?.[operation]();
      if (operation !== "threads") return calls.start(principal, operation, input, incoming, hops);
      return sendResponse(await gateway.threads.respond(principal, input as ApiRequest, hops), incoming);
    };
  }

  private async shutOut({ holder, state }: Member): Promise<void> {
    const { engine, table } = (await this.ready.promise).host.registry.services;
    if (state !== "frozen" || engine.displacesOnAttach) return;
    // If it woke, what it had been about to send would reach the executor amid its successor's bytes.
    await Promise.all((await table.containersOf(holder)).map((id) => engine.remove(id)));
  }

  private async takeOver({ holder, address }: Member): Promise<void> {
    this.monitor.log.info({ address }, "a gateway has left");
    this.links.drop(address);
    for (const [socket, from] of this.senders) if (from === holder) socket.destroy();
    const gateway = await this.ready.promise;
    if (!gateway.calls.draining) await Promise.all([sweep(gateway.host.registry), gateway.adoptRuns()]);
  }
}
