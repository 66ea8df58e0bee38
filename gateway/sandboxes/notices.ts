/** What callers, and through them models, are told when a sandbox gets a new container. */
const CONSEQUENCE = "Files in the workspace and the home folder are intact. Running processes and /tmp are gone.";

export const lostNotice = (why: string): string => `The sandbox's container was lost: ${why}. ${CONSEQUENCE}`;
export const stoppedNotice = (why: string): string => `The sandbox's container was stopped ${why}. ${CONSEQUENCE}`;

/** Starts a notice that no other may replace, and that fails a call which has no way to pass it on. */
const FILES_CHANGED = "Some of the sandbox's files are lost.";

export const isLossOfFiles = (notice: string | null): boolean => notice?.startsWith(FILES_CHANGED) ?? false;

export function rebuiltNotice(folders: string[], from: { id: string; createdAt: number }, isWhole: boolean): string {
  const snapshot = `the snapshot ${from.id} of ${new Date(from.createdAt).toISOString()}`;
  const rebuilt = `${folders.join(" and ")} had vanished from the engine, and was rebuilt from ${snapshot}`;
  return isWhole
    ? `${rebuilt}. Nothing had changed since.`
    : `${FILES_CHANGED} ${rebuilt}, without what changed since.`;
}

export const failedRestoreNotice = (id: string, reason: string): string =>
  `${FILES_CHANGED} The snapshot ${id} was only partly restored. ${reason.slice(0, 500)}`;
