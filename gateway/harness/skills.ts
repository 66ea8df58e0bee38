import { hash } from "node:crypto";
import { type BackendProtocolV2, skillsMetadataValue } from "deepagents";
import { createMiddleware } from "langchain";
import * as z from "zod";
import type { Sandbox } from "../client/sandbox.js";
import { BOUNDS, MIB } from "../protocol/bounds.js";
import { FumehoodError } from "../protocol/errors.js";
import { SKILLS, SKILLS_COPY } from "../protocol/paths.js";
import { Turns } from "../protocol/waiting.js";

/** deepagents would list a thread's skills once, and never see a new one. */
export const freshSkills = createMiddleware({
  name: "FreshSkills",
  stateSchema: z.object({ skillsMetadata: skillsMetadataValue }),
  beforeAgent: () => ({ skillsMetadata: null }),
});

const ifMissing = (error: unknown): undefined => {
  if (!FumehoodError.isInstance(error, "file_not_found")) throw error;
};

/** Keeps a copy of /skills/ in the box's memory, where the shell finds it under the same path. */
export class SkillsMirror {
  private readonly turns = new Turns();
  private readonly knownEmpty = new WeakSet<Sandbox>();

  constructor(
    private readonly source: Required<Pick<BackendProtocolV2, "glob" | "downloadFiles">>,
    private readonly isReadable: (path: string) => boolean,
  ) {}

  /** Before each command, since the skills may have changed, and a new container has no copy. */
  update(box: Sandbox): Promise<void> {
    return this.turns.take(box.id, async () => {
      const { files: found = [], error } = await this.source.glob("**/*", SKILLS);
      if (error) throw new FumehoodError("failed", `The skills could not be listed: ${error}`);
      const files = found.filter(({ path, is_dir }) => !is_dir && this.isReadable(path));
      if (files.length === 0 && this.knownEmpty.has(box)) return;
      this.knownEmpty.delete(box);

      const stamp = `${SKILLS_COPY}/.${hash("sha256", JSON.stringify(files))}`;
      const present = (await box.files.list(SKILLS_COPY).catch(ifMissing)) ?? [];
      if (present.some(({ path }) => path === stamp)) return;
      for (const { path } of present) await box.files.remove(path);
      if (files.length === 0) this.knownEmpty.add(box);
      else await this.copy(files, box, stamp);
    });
  }

  private async copy(files: Array<{ path: string; size?: number }>, box: Sandbox, stamp: string): Promise<void> {
    if (files.reduce((sum, { size = 0 }) => sum + size, 0) > BOUNDS.skillsBytes) {
      throw new FumehoodError("too_large", `The skills are limited to ${BOUNDS.skillsBytes / MIB} MiB in all.`, {
        hint: `Remove large files from ${SKILLS}/.`,
      });
    }
    const contents = (await this.source.downloadFiles(files.map(({ path }) => path))).flatMap(({ path, content }) =>
      content ? [[SKILLS_COPY + path.slice(SKILLS.length), content] as [string, Uint8Array]] : [],
    );
    // A store keeps no modes, so any of them may be a script.
    const failure = (await box.files.writeMany(contents, { mode: 0o555 })).find(Boolean);
    if (failure)
      throw new FumehoodError("failed", `The skills could not be copied into the sandbox: ${failure.reason}`);
    await box.files.write(stamp, "");
  }
}
