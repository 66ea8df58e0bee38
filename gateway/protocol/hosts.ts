/** Where a connection leads. The host is spelled as in a URL: lower case, and an IPv6 address in brackets. */
export interface Target {
  host: string;
  port: number;
}

/** Its host may be `*`, or start with `*.`. With no ports, any will do. */
export interface HostPattern {
  host: string;
  ports?: number[];
}

export const WEB_PORTS = [80, 443];

const HOST_AND_PORT = /^(\[[\da-f:.]+\]|[^\s:/@?#\\[\]%]{1,254})(?::(\d{1,5}|\*))?$/i;
const NORMAL_HOST = /^(\*|(\*\.)?[\w-]+(\.[\w-]+)*|\[[\da-f:]+\])$/;

/** Undefined unless it is `HOST`, `HOST:PORT` or `HOST:*`. Every spelling of a name or an address comes out the same. */
export function parsePattern(text: string, defaultPorts?: number[]): HostPattern | undefined {
  const [, name, port] = HOST_AND_PORT.exec(text) ?? [];
  if (!name || !URL.canParse(`http://${name}`) || Number(port) < 1 || Number(port) > 65_535) return undefined;
  const host = new URL(`http://${name}`).hostname.replace(/\.$/, "");
  if (!NORMAL_HOST.test(host)) return undefined;
  return { host, ports: port === "*" ? undefined : port ? [Number(port)] : defaultPorts };
}

export function parseTarget(text: string, defaultPort: number): Target | undefined {
  const { host = "*", ports: [port] = [] } = parsePattern(text, [defaultPort]) ?? {};
  return port && !host.includes("*") ? { host, port } : undefined;
}

export const nameOf = ({ host, port }: Target): string => `${host}:${port}`;

/** As sockets and resolvers want it. */
export const withoutBrackets = (host: string): string => host.replace(/^\[|\]$/g, "");

/** With no port, only a pattern for every port matches. `*.example.org` leaves out example.org itself. */
export function matches({ host, ports }: HostPattern, target: { host: string; port?: number }): boolean {
  const isHost = host.startsWith("*") ? target.host.endsWith(host.slice(1)) : target.host === host;
  return isHost && (!ports || ports.includes(target.port as number));
}

/** Whether all that `narrow` matches is matched by one of `wide`. */
export function isCovered({ host, ports }: HostPattern, wide: HostPattern[]): boolean {
  return (ports ?? [undefined]).every((port) => wide.some((pattern) => matches(pattern, { host, port })));
}
