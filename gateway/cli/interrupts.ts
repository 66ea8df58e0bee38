import { constants } from "node:os";

/** Gives `work` a signal that fires on Ctrl-C and its kin, and then returns the exit code that a shell expects. */
export async function interruptible(work: (signal: AbortSignal) => Promise<number>): Promise<number> {
  const controller = new AbortController();
  const { signal } = controller;
  const stop = (name: NodeJS.Signals) => (): void => controller.abort(128 + constants.signals[name]);
  // Once: a second Ctrl-C ends us at once.
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.once(name, stop(name));
  for (const stream of [process.stdout, process.stderr]) stream.on("error", stop("SIGPIPE"));
  try {
    const code = await work(signal);
    return signal.aborted ? signal.reason : code;
  } catch (error) {
    if (!signal.aborted) throw error;
    return signal.reason;
  }
}
