import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { extname } from "node:path";
import { gunzipSync } from "node:zlib";
import type { FastifyInstance } from "fastify";

/** The build leaves each file there gzipped. */
const FOLDER = new URL("../../dist/console/", import.meta.url);
const PAGE = "index.html";

const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".txt": "text/plain; charset=utf-8",
  ".svg": "image/svg+xml",
  ".woff2": "font/woff2",
};

/**
 * With no Trusted Types policy, the browser refuses to turn any string into markup or code. The terminal writes styles
 * of its own, so those may be inline; there is nowhere that they could load from.
 */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self' 'unsafe-inline'",
  "img-src 'self' data:",
  "font-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

const PAGE_HEADERS = {
  "content-security-policy": POLICY,
  "cross-origin-opener-policy": "same-origin",
  "referrer-policy": "no-referrer",
};
/** Their names hold a hash of their content. */
const ASSET_HEADERS = { "cache-control": "public, max-age=31536000, immutable" };

/** The page holds nothing of anyone's, so it needs no token. Each file has a route, and no request names a path. */
export function serveConsole(app: FastifyInstance): void {
  for (const file of readdirSync(FOLDER)) {
    const name = file.replace(/\.gz$/, "");
    const headers = name === PAGE ? PAGE_HEADERS : name.includes("-") ? ASSET_HEADERS : {};
    app.get(name === PAGE ? "/" : `/console/${name}`, async (request, reply) => {
      const packed = await readFile(new URL(file, FOLDER));
      reply.headers({ ...headers, "content-type": TYPES[extname(name)], vary: "accept-encoding" });
      const takesGzip = /\bgzip\b/.test(String(request.headers["accept-encoding"]));
      return takesGzip ? reply.header("content-encoding", "gzip").send(packed) : reply.send(gunzipSync(packed));
    });
  }
}
