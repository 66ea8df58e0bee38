// What is timed. Each feature readies one step, and says how each interface spells it and how to tell that it worked.
import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { scratch, text } from "../harness.js";

export interface Step {
  /** For the library, REST and MCP. */
  call?: [operation: string, input: object];
  body?: Buffer;
  /** For what the library composes of several calls. */
  library?: () => Promise<unknown>;
  cli?: string[];
  stdin?: string;
  /** A method of the backend, and its arguments. */
  python?: unknown[];
  /** The interfaces that cannot take it at this size, or at all. */
  without?: string[];
  /** One of these: text that the answer must have, a command that must then succeed in the sandbox, or a function. */
  shows?: string;
  check?: string;
  verify?: () => Promise<boolean>;
  /** If it is not the one that was given. It is destroyed afterwards, as are those that `made` names. */
  box?: object;
  made?: string;
}

const [KB, MB] = [1000, 1_000_000];
const bytesOf = (size) => Buffer.alloc(size, text(1000));
const ending = (size, mark) => Buffer.concat([bytesOf(size), Buffer.from(`\n${mark}\n`)]);
const SIZES = { "2 KB": 2 * KB, "3 MB": 3 * MB };
const TREES = { "20 files": 20, "20,000 files": 20_000 };

/** Unlike the trees of the other tables: deep, with accents, and of many sizes. Every fiftieth file has the needle. */
function project(count) {
  return Array.from({ length: count }, (_, n) => [
    `src/é${n % 7}/${n % 11}/lib ${n % 13}/file-${n}.${n % 5 ? "ts" : "md"}`,
    Buffer.from(text(1 + (n % 97)) + (n % 50 ? "" : "needle\n")),
  ]);
}

function folderOf(count) {
  const folder = `${scratch}/${randomUUID()}`;
  for (const [path, content] of project(count)) {
    mkdirSync(dirname(`${folder}/${path}`), { recursive: true });
    writeFileSync(`${folder}/${path}`, content);
  }
  return folder;
}

const folders = new Map();
const sharedFolder = (count) => folders.getOrInsertComputed(count, folderOf);
const hasFiles = (count) => `[ $(find src -type f | wc -l) = ${count} ]`;

async function started(hood) {
  const box = await hood.sandbox(randomUUID());
  await box.exec("true");
  return box;
}

/** Features on a sandbox that has the project pushed, and a snapshot of it. */
const onProject = (ready) => ({
  sizes: TREES,
  async once({ hood, size }) {
    const box = await hood.sandbox(`project of ${size}`);
    await box.prepare(async () => {
      await box.push(sharedFolder(size));
      await box.snapshot("start");
    });
    return box;
  },
  ready,
});

export const FEATURES = {
  "a command's output": {
    sizes: { "2 KB": 2 * KB, "10 MB": 10 * MB },
    async ready({ box, size, mark }) {
      await box.files.write("out", ending(size, mark));
      const command = "cat out";
      return { call: ["exec", { command }], cli: ["exec", box.id, command], python: ["execute", command], shows: mark };
    },
  },
  "a command's input": {
    sizes: SIZES,
    ready: ({ box, size, mark }) => ({
      ...{ call: ["exec", { command: "tail -1" }], cli: ["exec", box.id, "tail -1"] },
      ...{ body: ending(size, mark), shows: mark },
    }),
  },
  write: {
    sizes: { ...SIZES, "100 MB": 100 * MB },
    ready({ size, mark }) {
      const [path, body] = ["/workspace/written", ending(size, mark)];
      const python = size > 3 * MB ? ["upload_files", { [path]: body }] : ["write", path, String(body)];
      const without = size > 3 * MB ? ["MCP"] : [];
      return { call: ["files.write", { path }], body, python, without, check: `tail -1 ${path} | grep ${mark}` };
    },
  },
  read: {
    sizes: { ...SIZES, "100 MB": 100 * MB },
    async ready({ box, size, mark }) {
      const path = "/workspace/read";
      await box.files.write(path, ending(size, mark));
      const without = size > 3 * MB ? ["MCP"] : [];
      return { call: ["files.read", { path }], python: ["download_files", [path]], without, shows: mark };
    },
  },
  edit: {
    sizes: SIZES,
    async ready({ box, size, mark }) {
      const [path, oldText] = ["/workspace/edited", "old text"];
      await box.files.write(path, ending(size, oldText));
      const call = ["files.edit", { path, oldText, newText: mark }];
      return { call, python: ["edit", path, oldText, mark], check: `grep ${mark} ${path}` };
    },
  },
  list: {
    sizes: { "20 files": 20, "5,000 files": 5000 },
    async ready({ box, size, mark }) {
      const path = `/workspace/list-${size}`;
      await box.exec(`mkdir -p ${path} && cd ${path} && rm -f z* && touch $(seq ${size - 1}) z${mark}`);
      return { call: ["files.list", { path }], python: ["ls", path], shows: mark };
    },
  },
  glob: onProject(() => ({
    ...{ call: ["files.glob", { pattern: "**/*.md" }], python: ["glob", "**/*.md", "/workspace"] },
    shows: "file-0.md",
  })),
  grep: onProject(() => ({
    ...{ call: ["files.grep", { pattern: "needle" }], python: ["grep", "needle", "/workspace"] },
    shows: "file-0.md",
  })),
  "write many": {
    sizes: TREES,
    async ready({ hood, size }) {
      const files = project(size).map(([path, content]) => [`/workspace/${path}`, content]);
      return {
        call: ["files.writeMany", { files: files.map(([path, { length }]) => ({ path, size: length })) }],
        body: Buffer.concat(files.map(([, content]) => content)),
        ...{ python: ["upload_files", Object.fromEntries(files)], box: await started(hood), check: hasFiles(size) },
      };
    },
  },
  push: {
    sizes: TREES,
    async ready({ hood, size }) {
      const [box, folder] = [await started(hood), sharedFolder(size)];
      return { box, library: () => box.push(folder), cli: ["push", box.id, folder], check: hasFiles(size) };
    },
  },
  "push of one change": onProject(({ box, size, mark }) => {
    const folder = sharedFolder(size);
    writeFileSync(`${folder}/pushed`, mark);
    return { library: () => box.push(folder), cli: ["push", box.id, folder], check: `grep ${mark} pushed` };
  }),
  "pull of one change": onProject(async ({ box, size, mark }) => {
    const folder = sharedFolder(size);
    await box.files.write(mark, mark);
    return { library: () => box.pull(folder), cli: ["pull", "--json", box.id, folder], shows: mark };
  }),
  "a first snapshot": {
    sizes: TREES,
    async ready({ hood, size }) {
      const box = await started(hood);
      await box.files.writeMany(project(size));
      const verify = async () => (await box.snapshots())[0].files >= size;
      return { box, call: ["snapshot.create", {}], cli: ["snapshot", "create", "--json", box.id], verify };
    },
  },
  "a snapshot of one change": onProject(async ({ box, mark }) => {
    await box.files.write("changed", mark);
    const cli = ["snapshot", "create", "--json", box.id, mark];
    return { call: ["snapshot.create", { label: mark }], cli, shows: mark };
  }),
  diff: onProject(async ({ box, mark }) => {
    await box.files.write("changed", mark);
    return { call: ["snapshot.diff", { from: "start" }], cli: ["diff", box.id, "start"], shows: mark };
  }),
  restore: onProject(async ({ box, mark }) => {
    const { id } = await box.snapshot();
    await box.files.write(mark, mark);
    return { call: ["snapshot.restore", { id }], cli: ["snapshot", "restore", box.id, id], check: `[ ! -e ${mark} ]` };
  }),
  fork: onProject(({ box, mark }) => ({
    ...{ call: ["sandbox.fork", { name: mark }], cli: ["fork", "--json", box.id, mark] },
    ...{ made: mark, shows: mark },
  })),
  "a fork's first result": onProject(async ({ box: source, size }) => {
    const [box, command] = [await source.fork(), `${hasFiles(size)} && echo whole`];
    return { box, call: ["exec", { command }], without: ["REST", "MCP"], shows: "whole" };
  }),
  spawn: {
    sizes: { "a process": 1 },
    ready: ({ box, mark }) => ({
      ...{ call: ["process.spawn", { command: `touch ${mark}` }], cli: ["exec", "-d", box.id, `touch ${mark}`] },
      check: `until rm ${mark}; do sleep 0.01; done`,
    }),
  },
  "a process's log": {
    sizes: { "2 KB": 2 * KB, "1 MB": MB },
    async ready({ box, size, mark }) {
      await box.files.write("logged", ending(size, mark));
      const process = await box.spawn("cat logged");
      await process.wait();
      return { call: ["process.logs", { id: process.id }], cli: ["logs", box.id, process.id], shows: mark };
    },
  },
  "a terminal's echo": {
    sizes: { "a line": 50, "1 MB": MB },
    async ready({ box, size, mark }) {
      const terminal = await box.terminal({ command: "echo ready; cat" });
      const pages = terminal.follow();
      await pages.next();
      async function library() {
        void terminal.write(ending(size, mark));
        let seen = "";
        while (!seen.includes(mark)) seen = seen.slice(-mark.length) + (await pages.next()).value.text;
        void terminal.signal("SIGKILL");
        return seen;
      }
      return { library, shows: mark };
    },
  },
  "a forwarded port": {
    sizes: { "2 KB": 2 * KB, "100 MB": 100 * MB },
    async once({ box }) {
      await box.exec("python -m http.server 8000 &> /dev/null & until curl -s localhost:8000; do sleep 0.05; done");
      return box;
    },
    async ready({ box, size, mark }) {
      await box.files.write("served", ending(size, mark));
      const { url, close } = await box.forward(8000);
      return {
        library: async () => Buffer.from(await (await fetch(`${url}/served`)).arrayBuffer().finally(close)),
        shows: mark,
      };
    },
  },
  "a new sandbox": {
    sizes: { "with no call": 1 },
    ready: ({ mark }) => ({
      ...{ call: ["sandbox.open", { name: mark }], cli: ["create", "--json", mark] },
      ...{ made: mark, shows: mark },
    }),
  },
  "store a memory": {
    sizes: { "2 KB": 2 * KB, "10 MB": 10 * MB },
    // A gateway loads the agent's libraries on first use.
    once: async ({ hood }) => void (hood.home ?? (await hood.memory.list())),
    ready({ hood, size, mark }) {
      const file = `${scratch}/memory`;
      const content = ending(size, mark);
      writeFileSync(file, content);
      const call = ["memory.write", { path: "a.md", content: content.toString("base64") }];
      const verify = async () => (await hood.memory.read("a.md")).bytes.equals(content);
      return { call, cli: ["memory", "put", "a.md", file], without: ["library"], verify };
    },
  },
  "set a secret": {
    sizes: { "a token": 1 },
    ready: ({ mark }) => ({
      call: ["secret.set", { name: "TOKEN", value: mark, hosts: ["git.example.com"] }],
      ...{ cli: ["secret", "set", "--json", "TOKEN", "--host", "git.example.com"], stdin: mark, shows: "TOKEN" },
    }),
  },
  "the audit trail": {
    sizes: { "50 entries": 50, "1,000 entries": 1000 },
    async once({ box, size }) {
      for (let entry = 0; entry < size; entry++) await box.files.write("audited", "");
      return box;
    },
    ready: ({ size }) => ({
      ...{ call: ["audit.list", { limit: size }], cli: ["audit", "--limit", `${size}`] },
      shows: "files.write",
    }),
  },
};
