import { accessSync, constants, existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { errnoOf } from "../../gateway/protocol/file-errors.js";
import { IMAGE_FACTS } from "../../gateway/protocol/image-facts.js";
import { LOCAL_NAMES, PROXY_PORT } from "../../gateway/protocol/network.js";
import { HOME, TMP, TOOLS } from "../../gateway/protocol/paths.js";
import type { Limits } from "../../gateway/protocol/schemas.js";
import { certificateVariables } from "../network/certificates.js";

const imagePath = process.env.PATH?.split(":") ?? [];

/** The image's variables, with what programs need to work well in a sandbox. */
export function commandEnvironment(limits: Limits): NodeJS.ProcessEnv {
  // `nproc` and its kin see the host's cores, not the container's quota.
  const cores = String(Math.min(Math.ceil(limits.cpus), availableParallelism()));
  const proxy = `http://127.0.0.1:${PROXY_PORT}`;
  return {
    // Python trusts bytecode by size and whole-second time, so a quick same-size edit would run the old code.
    PYTHONDONTWRITEBYTECODE: "1",
    PYTHONUNBUFFERED: "1",
    USER: "sandbox",
    OMP_NUM_THREADS: cores,
    PYTHON_CPU_COUNT: cores,
    PYTEST_XDIST_AUTO_NUM_WORKERS: cores,
    ...(!existsSync("/etc/gitconfig") && { GIT_CONFIG_SYSTEM: `${TOOLS}/gitconfig` }),
    ...process.env,
    [IMAGE_FACTS]: undefined,
    HOME,
    PATH: [...new Set([...imagePath, `${HOME}/.local/bin`, `${TOOLS}/bin`])].join(":"),
    // Without it, each bash would look the user up as it starts.
    SHELL: existsSync("/bin/bash") ? "/bin/bash" : `${TOOLS}/bin/bash`,
    // Python and many others cannot work without somewhere to put temporary files.
    ...(refusal(TMP, constants.W_OK) && { TMPDIR: "/dev/shm" }),
    PAGER: "cat",
    GIT_TERMINAL_PROMPT: "0",
    ...{ http_proxy: proxy, https_proxy: proxy, no_proxy: String(LOCAL_NAMES) },
    ...{ HTTP_PROXY: proxy, HTTPS_PROXY: proxy, NO_PROXY: String(LOCAL_NAMES) },
    ...certificateVariables(),
  };
}

/** Why a program may not have been found, if the image was made for root. */
export function closedFolders(): string[] {
  const closed = imagePath.filter((folder) => refusal(folder, constants.X_OK) === "EACCES");
  if (closed.length === 0) return [];
  const folders = closed.join(", ").slice(0, 300);
  return [
    `Commands run as uid 1000, to which the image closes ${folders} on its PATH. Use chmod in the image to open that.`,
  ];
}

function refusal(folder: string, access: number): string | undefined {
  try {
    accessSync(folder, access);
  } catch (error) {
    return errnoOf(error);
  }
}
