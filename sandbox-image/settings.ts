import { existsSync, symlinkSync, writeSync } from "node:fs";
import { IMAGE_FACTS, type ImageFacts } from "../gateway/protocol/image-facts.js";
import type { ExecutorSettings } from "../gateway/protocol/operations/executor.js";
import { HOME, SKILLS, SKILLS_COPY } from "../gateway/protocol/paths.js";

export const settings: ExecutorSettings = JSON.parse(process.argv[2] as string);
export const { workdir } = settings;
/** Given by an engine that cannot carry the channel on stdio. */
export const socketName = process.argv[3];
export const image: ImageFacts = { withheld: {}, volumes: [], ...JSON.parse(process.env[IMAGE_FACTS] ?? "{}") };

/** Exits, and says why, if commands could not work on this image or runtime. */
export function prepareBox(): void {
  const closed = [workdir, HOME].find((folder) => !existsSync(folder));
  if (closed) giveUp(`commands run as uid 1000, and the image closes a folder above ${closed} to that user`);
  if (!existsSync("/proc/self/limits")) giveUp("the runtime is too old; gVisor must be from July 2024 or later");
  symlinkSync(SKILLS, SKILLS_COPY);
}

function giveUp(reason: string): never {
  writeSync(2, reason);
  process.exit(1);
}
