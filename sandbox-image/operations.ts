import type { ChannelOptions, IncomingCall } from "../gateway/protocol/channel.js";
import { fileError } from "../gateway/protocol/file-errors.js";
import type { ExecutorSettings } from "../gateway/protocol/operations/executor.js";
import type { ExecutorOperationName, Output, Parsed } from "../gateway/protocol/operations.js";
import { resolvePath } from "../gateway/protocol/paths.js";
import { FollowedJobs } from "./commands/followed-jobs.js";
import { Jobs } from "./commands/jobs.js";
import { edit } from "./files/edit.js";
import { grep } from "./files/grep.js";
import { list, stat } from "./files/list.js";
import { read, readLines } from "./files/read.js";
import { remove, write, writeMany } from "./files/write.js";
import { DiskWatch } from "./limits/disk-watch.js";
import { shrinkWhenIdle } from "./limits/own-memory.js";
import { resourceUse } from "./limits/resources.js";
import { trust } from "./network/certificates.js";
import { SpawnedProcesses } from "./processes/spawned.js";

type Handlers = {
  [Name in ExecutorOperationName]: (input: Parsed<Name>, call: IncomingCall) => Output<Name> | Promise<Output<Name>>;
};

// Loaded on first use: their libraries would cost every sandbox start-up time and memory.
const globbing = (): Promise<typeof import("./files/glob.js")> => import("./files/glob.js");
const trees = (): Promise<typeof import("./files/tree.js")> => import("./files/tree.js");
const snapshots = (): Promise<typeof import("./snapshots/operations.js")> => import("./snapshots/operations.js");

/** The executor's table. Inputs need no checks here: the gateway has parsed them. */
export function createHandler(settings: ExecutorSettings): NonNullable<ChannelOptions["handle"]> {
  const disk: DiskWatch = new DiskWatch(settings, (notice) => jobs.killAll(notice));
  const jobs = new Jobs(settings.limits, disk);
  const followed = new FollowedJobs(jobs, settings.orphanTimeoutMs);
  const spawned = new SpawnedProcesses(jobs, settings);
  const noteActivity = shrinkWhenIdle();

  const handlers: Handlers = {
    "files.read": read,
    "files.readLines": readLines,
    "files.write": (input, { body }) => write(input, body, disk),
    "files.writeMany": (input, { body }) => writeMany(input, body, disk),
    "files.edit": (input) => edit(input, disk),
    "files.remove": remove,
    "files.stat": ({ path }) => stat(path),
    "files.list": list,
    "files.glob": async (input, { signal }) => (await globbing()).glob(input, signal),
    "files.grep": (input, { signal }) => grep(input, signal),
    "tree.manifest": async (input, call) => (await trees()).sendManifest(input, call),
    "tree.contents": async (input, call) => (await trees()).sendContents(input, call),
    "tree.apply": async (input, { body }) => (await trees()).apply(input, body, disk),
    "snapshot.scan": async (input, call) => (await snapshots()).scan(input, call),
    "snapshot.read": async (input, call) => (await snapshots()).read(input, call),
    "snapshot.apply": async (input, { body }) => (await snapshots()).apply(input, body, disk),
    "port.connect": async (input, call) => (await import("./ports.js")).connectPort(input, call),
    "job.start": (input, call) => followed.start(input, call),
    "job.follow": (input, call) => followed.follow(input, call),
    "job.signal": ({ id }) => {
      jobs.get(id)?.stop("cancelled", "The command was cancelled.");
      return {};
    },
    "job.spawn": (input) => spawned.spawn(input),
    "process.logs": (input) => spawned.logs(input),
    "process.write": (input, { body }) => spawned.write(input, body),
    "process.signal": (input, { signal }) => spawned.signal(input, signal),
    "process.resize": (input) => spawned.resize(input),
    "network.trust": trust,
    ping: ({ acknowledge }) => {
      followed.acknowledge(acknowledge);
      return {};
    },
    resources: () => resourceUse(jobs.status().runningJobs),
    status: () => jobs.status(),
  };

  return async (operation, given, call) => {
    if (operation !== "ping" && operation !== "resources") noteActivity();
    const input = given as { path?: string };
    if (input.path) input.path = resolvePath(input.path, settings.workdir);
    try {
      return await handlers[operation as ExecutorOperationName](input as never, call);
    } catch (error) {
      throw input.path ? fileError(error, input.path) : error;
    }
  };
}
