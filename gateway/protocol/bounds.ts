export const KIB = 1024;
export const MIB = 1024 * KIB;

/** Fixed limits on what crosses the channel. docs/reference.md lists them for users. */
export const BOUNDS = {
  commandChars: 4 * MIB,
  /** A process's command is an argument of its shell, which Linux limits to 128 KiB. */
  processCommandChars: 40_000,
  environmentChars: MIB,
  /** Of one read of a process's log. */
  logPageBytes: MIB,
  /** Of each of stdout and stderr: half from the start and half from the end. */
  outputBytes: MIB,
  timeoutMs: 24 * 60 * 60 * 1000,
  editBytes: 32 * MIB,
  /** For reads that return the whole file at once. Streams have no limit. */
  readBytes: 256 * MIB,
  lineBytes: 20_000,
  linesReplyBytes: MIB,
  /** How far into a file a read by lines looks. */
  linesScanBytes: 512 * MIB,
  /** Of one ls, glob or grep. */
  results: 50_000,
  /** JSON can spell a byte in six characters, so this stays under a sixth of `replyBytes`. */
  resultsChars: 5 * MIB,
  treeEntries: 500_000,
  /** Of all the files that one patch shows. */
  patchBytes: 32 * MIB,
  /** That one sandbox has been asked to take. */
  snapshots: 10_000,
  /** Of one of the agent's files outside the sandbox. */
  storedFileBytes: 16 * MIB,
  /** How much of each memory file the model is given unasked. */
  memoryBytes: 32 * KIB,
  /** They are copied into the box's memory. */
  skillsBytes: 16 * MIB,
  /** That one box has open through its proxy. More wait their turn. */
  connections: 128,
  headerBytes: 64 * KIB,
  /** On one allow-list. */
  allowedHosts: 1000,
  /** Of one user, or of one tenant. */
  secrets: 100,
  secretChars: 16 * KIB,
  /** The largest message that the gateway accepts from a box, and that a box accepts from the gateway. */
  replyBytes: 32 * MIB,
  requestBytes: 256 * MIB,
  /** The largest input that the gateway accepts from a client. Bodies do not count. */
  inputBytes: 128 * MIB,
} as const;
