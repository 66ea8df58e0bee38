import { isIP, isIPv6 } from "node:net";
import { networkInterfaces } from "node:os";
import ipaddr from "ipaddr.js";
import { matches, parsePattern, type Target, withoutBrackets } from "../protocol/hosts.js";

/** Outside this, an IPv6 address is special, or a wrapping of an IPv4 one. */
const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");
/** Azure's host agent is link-local in all but its number. */
const AZURE_HOST = "168.63.129.16";

/** An IPv4 address that is mapped into IPv6 counts as itself. */
const parse = (address: string): ipaddr.IPv4 | ipaddr.IPv6 => ipaddr.process(withoutBrackets(address));

const isInRange = (address: ipaddr.IPv4 | ipaddr.IPv6, range: ReturnType<typeof ipaddr.parseCIDR>): boolean =>
  address.kind() === range[0].kind() && address.match(range);

/** This machine's own addresses are as good as loopback, even if they are public ones. */
export function isPublic(address: string): boolean {
  const parsed = parse(address);
  if (parsed.range() !== "unicast" || (parsed.kind() === "ipv6" && !isInRange(parsed, GLOBAL_IPV6))) return false;
  const own = Object.values(networkInterfaces()).flatMap((all = []) => all.map((one) => one.address));
  return ![AZURE_HOST, ...own].some((other) => String(parse(other)) === String(parsed));
}

/** Whether one of the entries names the target. Each is a range like 10.0.0.0/8, or a host, by default with any port. */
export function isNamedIn(entries: string[], target: Target): boolean {
  // The library's own checks throw and catch, which would be a sixth of a connection's cost.
  const address = isIP(withoutBrackets(target.host)) ? parse(target.host) : undefined;
  return entries.some((entry) => {
    if (entry.includes("/") && ipaddr.isValidCIDR(entry)) return address && isInRange(address, ipaddr.parseCIDR(entry));
    const pattern = parsePattern(isIPv6(entry) ? `[${entry}]` : entry);
    return pattern && matches(pattern, target);
  });
}

/** As a target's host is spelled. */
export function asHost(address: string): string {
  const parsed = parse(address);
  return parsed.kind() === "ipv6" ? `[${parsed}]` : String(parsed);
}
