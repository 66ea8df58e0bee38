/** What callers, and through them models, are told when a sandbox gets a new container. */
const CONSEQUENCE = "Files in the workspace and the home folder are intact. Running processes and /tmp are gone.";

export const lostNotice = (why: string): string => `The sandbox's container was lost: ${why}. ${CONSEQUENCE}`;
export const stoppedNotice = (why: string): string => `The sandbox's container was stopped ${why}. ${CONSEQUENCE}`;
