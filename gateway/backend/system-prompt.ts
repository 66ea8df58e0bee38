import { HOME, TMP } from "../protocol/paths.js";

/** Where deepagents puts large tool results, summarised history and media. None of that belongs in the box. */
export const OFFLOAD_FOLDERS = ["/large_tool_results", "/conversation_history", "/blobs"];

/** deepagents has no default prompt, and a model that is not told what the shell cannot see retries for ever. */
export function systemPrompt(workdir: string, otherRoutes: string[] = [], offloads = OFFLOAD_FOLDERS): string {
  const outside = [...otherRoutes, ...offloads].map((folder) => `${folder}/`).join(", ");
  return `## Sandbox

You work in a Linux sandbox with no root.

- The project is in ${workdir}. Give the file tools absolute paths, such as ${workdir}/README.md.
- Each \`execute\` call is a fresh bash in ${workdir}: \`cd\` and variables do not carry over. Start servers with \`&\`.
- The shell and the file tools see the same files in ${workdir}, ${HOME} and ${TMP}. The shell can write nowhere else.
- Only the file tools can reach ${outside}. To use such a file in a command, write a copy under ${workdir}.
- The network is closed, except for hosts that the user has allowed. If one that you need is refused, tell the user which.
- If the container is replaced, you are told. ${workdir} and ${HOME} survive; processes and ${TMP} do not.`;
}
