import { createCipheriv, createDecipheriv, hkdfSync, randomBytes, randomUUID } from "node:crypto";
import { existsSync, linkSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FumehoodError } from "../protocol/errors.js";
import { errnoOf, fileError } from "../protocol/file-errors.js";

export const KEY_FILE = "secrets.key";
export const MIN_KEY_CHARS = 32;
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/** Encrypts the secrets, and seeds the CA. It is given, or kept in a file, and is never in the database. */
export class MasterKey {
  constructor(
    private readonly dataDir: string,
    private material?: string,
  ) {}

  derive(purpose: "secrets" | "authority" | "peers"): Buffer {
    this.material ??= readOrCreate(join(this.dataDir, KEY_FILE));
    return Buffer.from(hkdfSync("sha256", this.material, "fumehood", purpose, 32));
  }

  /** It opens only with the same `context`, so that a changed row yields nothing. */
  seal(value: string, context: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.derive("secrets"), nonce).setAAD(Buffer.from(context));
    return Buffer.concat([nonce, cipher.update(value), cipher.final(), cipher.getAuthTag()]).toString("base64");
  }

  /** Undefined if it was sealed with another key or context. */
  open(sealed: string, context: string): string | undefined {
    const [bytes, key] = [Buffer.from(sealed, "base64"), this.derive("secrets")];
    try {
      const cipher = createDecipheriv("aes-256-gcm", key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
      cipher.setAAD(Buffer.from(context)).setAuthTag(bytes.subarray(-TAG_BYTES));
      return Buffer.concat([cipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), cipher.final()]).toString();
    } catch {
      return undefined;
    }
  }
}

function readOrCreate(file: string): string {
  if (!existsSync(file)) {
    // Linked into place whole, so that two processes that start together end up with one key.
    const draft = `${file}.${randomUUID()}`;
    try {
      writeFileSync(draft, `${randomBytes(32).toString("hex")}\n`, { mode: 0o600, flush: true });
      linkSync(draft, file);
    } catch (error) {
      if (errnoOf(error) !== "EEXIST") throw fileError(error, file);
    } finally {
      rmSync(draft, { force: true });
    }
  }
  const material = readFileSync(file, "utf8").trim();
  if (material.length >= MIN_KEY_CHARS) return material;
  throw new FumehoodError("storage_failed", `The gateway's ${KEY_FILE} is too short to be a key.`, {
    hint: "Put the original back, or remove it and set the secrets again.",
  });
}
