import type { BackendProtocolV2 } from "deepagents";
import { type AgentMiddleware, createMiddleware } from "langchain";
import { systemPrompt } from "../backend/system-prompt.js";
import { BOUNDS } from "../protocol/bounds.js";
import { FumehoodError } from "../protocol/errors.js";
import { SKILLS } from "../protocol/paths.js";
import type { Filesystem, Scope } from "./filesystem.js";
import { allows } from "./permissions.js";
import type { Rule } from "./settings.js";

const MEANINGS: Record<Scope, string> = {
  user: "is kept for this user, across all conversations",
  tenant: "is kept, and shared with every user in this organisation: put nothing private there",
  thread: "is kept for this conversation only",
};

export interface Briefing {
  filesystem: Filesystem;
  workdir: string;
  rules: Rule[];
  readOnly: string[];
  memory: string[];
}

function describe({ filesystem: { backends, scopes }, workdir, rules, readOnly, memory }: Briefing): string {
  const folders = Object.keys(backends).filter((folder) => folder !== "/");
  const isWritable = (path: string): boolean => allows(rules, "write", path);
  const closed = folders.filter((folder) => !isWritable(`${folder}/any`));
  const saveTo = memory.find(isWritable);
  const lines = [
    ...folders.map((folder) => scopes[folder] && `${folder}/ ${MEANINGS[scopes[folder]]}.`),
    SKILLS in backends &&
      `The shell has a copy of ${SKILLS}/, so scripts there can be run. Change them only with the file tools.`,
    scopes["/"] && `Any other path is scratch space that the shell cannot see. It ${MEANINGS[scopes["/"]]}.`,
    readOnly.length + closed.length > 0 &&
      `In this session these are read-only: ${[...readOnly, ...closed].join(", ")}.`,
    saveTo &&
      `When the user tells you a lasting preference or fact, corrects you, or asks you to remember something, save it to ${saveTo} at once, briefly. Never save secrets, or what matters only to this task.`,
  ];
  const sandbox = systemPrompt(
    workdir,
    folders.filter((folder) => folder !== SKILLS),
  );
  return [sandbox, ...lines.filter(Boolean).map((line) => `- ${line}`)].join("\n");
}

async function recall(paths: string[], backend: Required<Pick<BackendProtocolV2, "downloadFiles">>): Promise<string> {
  const sections = (await backend.downloadFiles(paths)).map(({ path, content, error }) => {
    if (error === "file_not_found") return `### ${path}\n\n(It does not exist yet.)`;
    if (!content) throw new FumehoodError("failed", `The memory file ${path} could not be read: ${error}.`);
    const text = new TextDecoder().decode(content.subarray(0, BOUNDS.memoryBytes), { stream: true });
    const cut = content.length > BOUNDS.memoryBytes;
    return `### ${path}\n\n${text}${cut ? "\n\n(The rest was cut. Read the file for it, and shorten it.)" : ""}`;
  });
  return `\n\n## Memory\n\nThese files are loaded for you in every conversation.\n\n${sections.join("\n\n")}`;
}

/**
 * Tells the model where its files live, and what its memory files say. They are read for each call of the model and
 * never enter the thread's state, where deepagents' own copy would go stale.
 */
export function briefingMiddleware(
  briefing: Briefing,
  backend: Parameters<typeof recall>[1],
  modelProblem?: Error,
): AgentMiddleware {
  const layout = describe(briefing);
  return createMiddleware({
    name: "FumehoodBriefing",
    async wrapModelCall(request, handler) {
      if (modelProblem) throw modelProblem;
      const memory = briefing.memory.length > 0 ? await recall(briefing.memory, backend) : "";
      return handler({ ...request, systemMessage: request.systemMessage.concat(`\n\n${layout}${memory}`) });
    },
  });
}
