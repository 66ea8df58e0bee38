// Loaded into the gateway. On SIGUSR2 it says how much memory is in use once the garbage has gone.
process.on("SIGUSR2", async () => {
  await globalThis.gc({ type: "major", execution: "async", flavor: "last-resort" });
  const { heapUsed, external } = process.memoryUsage();
  console.error(`live bytes ${heapUsed + external}`);
});
