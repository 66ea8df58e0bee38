// Servers on loopback, for sandboxes to reach.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer as createHttp } from "node:http";
import { createServer as createHttps } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A CA, and its certificate for this machine's names and for *.example.test. */
export function makeCertificates() {
  const folder = mkdtempSync(join(tmpdir(), "fumehood-tls-"));
  const request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
  for (const words of [
    "-keyout ca.key -out ca -subj /CN=test-ca -addext keyUsage=keyCertSign",
    "-keyout key -out cert -subj /CN=test -CA ca -CAkey ca.key -addext basicConstraints=CA:FALSE " +
      "-addext subjectAltName=DNS:localhost,DNS:*.example.test,IP:127.0.0.1",
  ]) {
    execFileSync("openssl", `${request} ${words}`.split(" "), { cwd: folder, stdio: "pipe" });
  }
  const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(folder, name)));
  return { ca: join(folder, "ca"), key, cert, remove: () => rmSync(folder, { recursive: true }) };
}

export async function listen(server) {
  const sockets = new Set();
  server.on("connection", (socket) =>
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket))),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const close = () => {
    for (const socket of sockets) socket.destroy();
    server.close();
  };
  return { server, sockets, port, host: `localhost:${port}`, [Symbol.dispose]: close };
}

/** With TLS if it is given certificates. It records the requests. */
export async function webServer(answer = (_request, response) => response.end("hello"), tls = undefined) {
  const requests = [];
  const server = tls ? createHttps({ key: tls.key, cert: tls.cert }) : createHttp();
  server.on("request", (request) => requests.push({ url: request.url, ...request.headers })).on("request", answer);
  const listening = await listen(server);
  return { ...listening, requests, url: `${tls ? "https" : "http"}://${listening.host}` };
}

/** Answers as a package index that has the wheels in the sandbox's image. */
export async function wheelIndex(box) {
  const wheels = new Map();
  for (const { path } of await box.files.list("/opt/wheels")) {
    if (path.endsWith(".whl")) wheels.set(path.split("/").at(-1), await box.files.readBytes(path));
  }
  return (request, response) => {
    const [, kind, name] = request.url.split("/");
    if (kind === "wheels") return response.end(wheels.get(name));
    const files = [...wheels.keys()].filter((file) => file.toLowerCase().startsWith(`${name.replaceAll("-", "_")}-`));
    response.writeHead(files.length > 0 ? 200 : 404, { "content-type": "text/html" });
    response.end(files.map((file) => `<a href="/wheels/${file}">${file}</a>`).join("\n"));
  };
}

/** Answers as git's own server does, for the repositories in `root`, to those who have the password. */
export const gitServer = (root, password) => (request, response) => {
  const { authorization = "", ...headers } = request.headers;
  if (!atob(authorization.slice(6)).endsWith(`:${password}`))
    return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
  const [PATH_INFO, QUERY_STRING = ""] = request.url.split("?");
  const env = {
    ...{ PATH: process.env.PATH, GIT_PROJECT_ROOT: root, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "test" },
    ...{ PATH_INFO, QUERY_STRING, REQUEST_METHOD: request.method, CONTENT_TYPE: headers["content-type"] ?? "" },
    HTTP_CONTENT_ENCODING: headers["content-encoding"] ?? "",
  };
  const git = spawn("git", ["http-backend"], { env });
  request.pipe(git.stdin.on("error", () => {}));
  git.stdout.toArray().then((pieces) => {
    const all = Buffer.concat(pieces);
    response.setHeader("content-type", /^content-type: (.*)/im.exec(all.toString("latin1"))[1]);
    response.end(all.subarray(all.indexOf("\r\n\r\n") + 4));
  });
};

/** The operator's settings under which a sandbox can be allowed these servers. */
export const onLoopback = ({ ca }) => ({
  hosts: ["localhost:*", "127.0.0.1:*"],
  private: ["localhost", "127.0.0.1"],
  ca,
});
