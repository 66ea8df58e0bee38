import { HOME, TMP, WORKSPACE } from "../protocol/paths.js";
import { OFFLOAD_FOLDERS } from "./offloads.js";

/** deepagents has no default prompt, and a model that is not told what the shell cannot see retries for ever. */
export function systemPrompt(otherRoutes: string[] = []): string {
  const outside = [...otherRoutes, ...OFFLOAD_FOLDERS].map((folder) => `${folder}/`).join(", ");
  return `## Sandbox

You work in a Linux sandbox with no network and no root.

- The project is in ${WORKSPACE}. Give the file tools absolute paths, such as ${WORKSPACE}/README.md.
- Each \`execute\` call is a fresh bash in ${WORKSPACE}: \`cd\` and variables do not carry over. Start servers with \`&\`.
- The shell and the file tools see the same files in ${WORKSPACE}, ${HOME} and ${TMP}. The shell can write nowhere else.
- Only the file tools can reach ${outside}. To use such a file in a command, write a copy under ${WORKSPACE}.
- If the container is replaced, you are told. ${WORKSPACE} and ${HOME} survive; processes and ${TMP} do not.`;
}
