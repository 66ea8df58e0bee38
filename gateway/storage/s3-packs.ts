import { Readable } from "node:stream";
import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadBucketCommand,
  HeadObjectCommand,
  S3Client,
} from "@aws-sdk/client-s3";
import { Upload } from "@aws-sdk/lib-storage";
import { MIB } from "../protocol/bounds.js";
import type { Body } from "../protocol/bytes.js";
import { FumehoodError, sentence } from "../protocol/errors.js";
import type { PackStore, S3Location } from "./pack-store.js";

const DEADLINES = { connectionTimeout: 10_000, socketTimeout: 60_000 };
/** S3 takes up to 10,000 parts, so a pack may have 160 GB. */
const PARTS = { partSize: 16 * MIB, queueSize: 2 };

/** Credentials are found as AWS's own tools find them. */
export class S3Packs implements PackStore {
  private readonly client: S3Client;

  constructor(
    private readonly location: S3Location,
    private readonly instanceId: string,
  ) {
    const { endpoint, region = endpoint && "us-east-1" } = location;
    this.client = new S3Client({
      ...{ endpoint, region, forcePathStyle: endpoint !== undefined, requestHandler: DEADLINES },
      // Many compatible servers lack the newer checksums, and every blob has a hash of its own.
      ...{ requestChecksumCalculation: "WHEN_REQUIRED", responseChecksumValidation: "WHEN_REQUIRED" },
    } as const);
  }

  async check(): Promise<void> {
    await this.client.send(new HeadBucketCommand({ Bucket: this.location.bucket })).catch(this.fail);
  }

  async write(id: string, content: Body): Promise<void> {
    const params = { ...this.object(id), Body: Readable.from(content) };
    await new Upload({ client: this.client, params, ...PARTS }).done().catch(this.fail);
  }

  async *read(id: string, start: number, bytes: number): AsyncGenerator<Buffer> {
    const request = new GetObjectCommand({ ...this.object(id), Range: `bytes=${start}-${start + bytes - 1}` });
    try {
      yield* (await this.client.send(request)).Body as Readable;
    } catch (error) {
      this.fail(error);
    }
  }

  has(id: string): Promise<boolean> {
    return this.client.send(new HeadObjectCommand(this.object(id))).then(
      () => true,
      (error) => (error.name === "NotFound" ? false : this.fail(error)),
    );
  }

  async remove(id: string): Promise<void> {
    await this.client.send(new DeleteObjectCommand(this.object(id))).catch(this.fail);
  }

  private object(id: string): { Bucket: string; Key: string } {
    return { Bucket: this.location.bucket, Key: `${this.location.prefix}${this.instanceId}/${id}` };
  }

  private readonly fail = (error: unknown): never => {
    const { name, code, $metadata } = error as NodeJS.ErrnoException & { $metadata?: { httpStatusCode?: number } };
    if (FumehoodError.isInstance(error) || name === "AbortError") throw error;
    // The answer to a HEAD has no body to explain it.
    const why = $metadata?.httpStatusCode ? `HTTP ${$metadata.httpStatusCode}, ${name}.` : sentence(code ?? error);
    throw new FumehoodError("storage_failed", `The bucket ${this.location.bucket} failed: ${why}`, {
      hint: "Check snapshotStore, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
      cause: error,
    });
  };
}
