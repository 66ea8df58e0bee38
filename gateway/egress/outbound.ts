import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { request } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls, createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { FumehoodError, sentence } from "../protocol/errors.js";
import { nameOf, type Target, withoutBrackets } from "../protocol/hosts.js";
import { abortable } from "../protocol/waiting.js";
import { asHost, isNamedIn, isPublic } from "./addresses.js";

const DEADLINE_MS = 30_000;

/** The only two ways in which egress touches the network. */
export interface Wires {
  resolve(name: string): Promise<string[]>;
  /** Connects to whichever of the addresses answers. */
  dial(addresses: string[], port: number, signal: AbortSignal): Promise<Socket>;
}

export interface OutboundSettings {
  /** Hosts and ranges that may be reached though they are not public. */
  private: string[];
  /** An upstream proxy, for each kind of traffic, and what goes round it. */
  proxies: { tunnel?: string; plain?: string; except: string[] };
  /** Certificates to trust beside the usual ones, as PEM. */
  certificates: string[];
  wires?: Wires;
}

/** A target that has passed the checks, and the way to it. */
export interface Route {
  target: Target;
  /** The target's, unless there is a proxy. */
  addresses: string[];
  proxy?: URL;
}

export const systemWires: Wires = {
  resolve: async (name) => (await lookup(name, { all: true })).map(({ address }) => address),
  async dial(addresses, port, signal) {
    const all = addresses.map((address) => ({ address, family: isIP(address) }));
    const socket = connect({
      ...{ host: "checked.invalid", port, noDelay: true, keepAlive: true, autoSelectFamily: true },
      lookup: (_name, _options, found) => process.nextTick(found, null, all),
    });
    return established(socket, "connect", signal);
  },
};

async function established<Kind extends Socket>(socket: Kind, event: string, signal: AbortSignal): Promise<Kind> {
  try {
    await once(socket, event, { signal });
    // Whoever takes the socket may do so a moment after it has failed.
    return socket.on("error", () => {});
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

export function credentialsFor(proxy: URL): Record<string, string> {
  const pair = decodeURIComponent(`${proxy.username}:${proxy.password}`);
  return proxy.username ? { "proxy-authorization": `Basic ${Buffer.from(pair).toString("base64")}` } : {};
}

/** The gateway's side of the network. A name is resolved once, and only the addresses that passed are dialled. */
export class Outbound {
  private readonly wires: Wires;
  private trust?: SecureContext;

  constructor(private readonly settings: OutboundSettings) {
    this.wires = settings.wires ?? systemWires;
  }

  async route(target: Target, traffic: "tunnel" | "plain", signal: AbortSignal): Promise<Route> {
    const { private: named, proxies } = this.settings;
    const proxy = isNamedIn(proxies.except, target) ? undefined : proxyAt(proxies[traffic]);
    const found = await reaching(target, signal, (deadline) =>
      // Behind a proxy, outside names often resolve only there.
      abortable(this.resolve(target.host), deadline).catch((error) => (proxy ? [] : Promise.reject(error))),
    );
    const addresses = found.filter(
      (address) =>
        isPublic(address) || isNamedIn(named, target) || isNamedIn(named, { ...target, host: asHost(address) }),
    );
    // A proxy is given the name, and could pick any of them.
    if (proxy ? addresses.length === found.length : addresses.length > 0) return { target, addresses, proxy };
    throw new FumehoodError("address_not_allowed", `${nameOf(target)} is on a private or local network.`);
  }

  /** To the target, or to the proxy that is to be given its plain HTTP requests. */
  connect(route: Route, signal: AbortSignal): Promise<Socket> {
    return reaching(route.target, signal, (deadline) => this.firstHop(route, deadline));
  }

  tunnel(route: Route, signal: AbortSignal): Promise<Socket> {
    return reaching(route.target, signal, async (deadline) => {
      const socket = await this.firstHop(route, deadline);
      return route.proxy ? throughProxy(socket, route.proxy, route.target, deadline) : socket;
    });
  }

  /** A tunnel with TLS on it, to a server that has proved to be the target. */
  async secureTunnel(route: Route, signal: AbortSignal): Promise<Socket> {
    const socket = await this.tunnel(route, signal);
    return reaching(route.target, signal, (deadline) => this.secure(socket, route.target.host, deadline));
  }

  private async resolve(host: string): Promise<string[]> {
    const name = withoutBrackets(host);
    return isIP(name) ? [name] : this.wires.resolve(name);
  }

  private async firstHop({ target, addresses, proxy }: Route, signal: AbortSignal): Promise<Socket> {
    if (!proxy) return this.wires.dial(addresses, target.port, signal);
    const isSecure = proxy.protocol === "https:";
    const port = Number(proxy.port) || (isSecure ? 443 : 80);
    const socket = await this.wires.dial(await this.resolve(proxy.hostname), port, signal);
    return isSecure ? this.secure(socket, proxy.hostname, signal) : socket;
  }

  private secure(socket: Socket, name: string, signal: AbortSignal): Promise<Socket> {
    const host = withoutBrackets(name);
    this.trust ??= createSecureContext({ ca: [...rootCertificates, ...this.settings.certificates] });
    const identity = { host, servername: isIP(host) ? undefined : host };
    // Spelled out, since NODE_TLS_REJECT_UNAUTHORIZED could change the default.
    const secure = connectTls({ socket, ...identity, secureContext: this.trust, rejectUnauthorized: true });
    return established(secure, "secureConnect", signal).then(despiteTickets);
  }
}

/**
 * Node's HTTP client drops a connected socket that has unread bytes, for fear that they pass for an answer. A TLS 1.3
 * server sends session tickets at just that moment. There is no option for this, so the check is taken off the socket.
 */
function despiteTickets(socket: Socket): Socket {
  Object.assign(Object(Reflect.get(socket, "_handle")), { hasPendingRead: undefined });
  return socket;
}

function proxyAt(address: string | undefined): URL | undefined {
  if (!address) return undefined;
  const url = address.includes("://") ? address : `http://${address}`;
  if (/^https?:/i.test(url) && URL.canParse(url)) return new URL(url);
  throw new FumehoodError("host_unreachable", "The gateway's upstream proxy is not an http:// or https:// address.", {
    hint: "Have the operator correct HTTPS_PROXY, HTTP_PROXY or egress.proxy.",
  });
}

async function throughProxy(socket: Socket, proxy: URL, target: Target, signal: AbortSignal): Promise<Socket> {
  const path = nameOf(target);
  const headers = { host: path, ...credentialsFor(proxy) };
  const asking = request({ method: "CONNECT", path, headers, createConnection: () => socket });
  try {
    const [{ statusCode }, , early] = await once(asking.on("error", () => {}).end(), "connect", { signal });
    if (statusCode !== 200) throw new Error(`the upstream proxy answered ${statusCode}`);
    socket.unshift(early);
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** Gives the work a deadline, and its failure the target's name. */
async function reaching<T>(target: Target, signal: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), DEADLINE_MS);
  try {
    return await work(AbortSignal.any([signal, late.signal]));
  } catch (error) {
    signal.throwIfAborted();
    const why = late.signal.aborted
      ? `no answer in ${DEADLINE_MS / 1000} s`
      : ((error as AggregateError).errors?.[0] ?? error);
    throw new FumehoodError("host_unreachable", `${nameOf(target)} could not be reached: ${sentence(why)}`);
  } finally {
    clearTimeout(timer);
  }
}
