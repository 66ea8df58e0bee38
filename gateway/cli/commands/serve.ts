import { Gateway } from "../../server/gateway.js";
import { type Flags, loadServerSettings } from "../../server/settings.js";

/** The log goes to stdout, as JSON. What is meant for a person goes to stderr. */
export async function serve(flags: Flags): Promise<void> {
  const settings = loadServerSettings(flags);
  const gateway = await Gateway.open(settings);
  const { log } = gateway.monitor;
  // npm passes a Ctrl-C on although we have had it too, so a second signal must not cut the drain short.
  const stopped = new Promise((stop) => process.on("SIGTERM", stop).on("SIGINT", stop));
  process.stderr.on("error", () => {});
  try {
    await gateway.startAgent();
    const url = await gateway.listen();
    log.info({ url, dataDir: settings.config.dataDir, pid: process.pid }, "listening");
    console.error(greeting(url, await gateway.firstAdminToken()));
    if (url.startsWith("http:") && !/^(127\.|localhost$|::1$)/.test(settings.host)) {
      log.warn(
        "listening beyond loopback without TLS: set tls, unless a proxy or a private network protects the tokens",
      );
    }
    log.info({ signal: await stopped }, "draining");
  } finally {
    await gateway.close();
  }
  log.info("stopped");
}

function greeting(url: string, token: string | undefined): string {
  const reachable = url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, "//127.0.0.1:");
  const first = `\nThis is its admin token, which is shown only now:\n
  export FUMEHOOD_URL=${reachable} FUMEHOOD_TOKEN=${token}\n`;
  return `Fumehood is listening on ${url}${token ? first : ""}`;
}
