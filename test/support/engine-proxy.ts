import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { engine, folderWith } from "./fixtures.js";

/** Stands between Fumehood and the real engine, to make the faults of a network or an engine on demand. */
export async function engineProxy() {
  const sockets = new Set<Socket>();
  const attached = new Set<Socket>();
  const proxy = {
    url: `unix://${join(folderWith(), "engine.sock")}`,
    /** Accept connections and never answer. */
    hang: false,
    /** Answer this many creates with an error. */
    failCreates: 0,
    creates: 0,
    /** Never pass on a container's start. */
    holdStarts: false,
    heldStarts: 0,
    idleDrops: 0,
    /** Drops an attach that is open now, once it has been silent for this long. */
    limitSilence(ms: number) {
      for (const socket of attached) socket.setTimeout(ms);
    },
    cutAttaches() {
      for (const socket of attached) socket.destroy();
    },
  };

  const server = createServer((client) => {
    sockets.add(client.on("error", () => {}));
    const upstream = connect(engine.url.replace("unix://", "")).on("error", () => {});
    upstream.pipe(client);
    upstream.on("close", () => client.end());
    client.on("close", () => upstream.destroy());
    client.on("timeout", () => {
      proxy.idleDrops++;
      client.destroy();
    });
    let refused = false;
    client.on("data", (bytes) => {
      if (proxy.hang || refused) return;
      const line = bytes.toString("latin1", 0, 120);
      if (/^POST \S*\/attach/.test(line)) attached.add(client);
      if (line.startsWith("POST /containers/create")) {
        proxy.creates++;
        refused = proxy.failCreates-- > 0;
      }
      if (proxy.holdStarts && /^POST \S*\/start/.test(line)) proxy.heldStarts++;
      else if (refused) client.end('HTTP/1.1 500 Error\r\nConnection: close\r\n\r\n{"message":"no luck"}');
      else upstream.write(bytes);
    });
  });
  await once(server.listen(proxy.url.replace("unix://", "")), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return proxy;
}
