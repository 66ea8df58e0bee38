/** Raised whenever a gateway could no longer work with the executors that are already running. */
export const PROTOCOL_VERSION = 3;

/** Opens each attach. The executor echoes the nonce with its own version, and ignores an older lease's epoch. */
export interface Hello {
  nonce: number;
  version: number;
  epoch: number;
}

const FIELDS_BYTES = 12;

/**
 * A container's stdio outlives its clients, so a hello can follow half a frame from one that died, and has to be found
 * by search. The marker that announces it comes from the sandbox's random id, so that no file contains it by chance.
 */
export class HelloCodec {
  private readonly marker: Buffer;
  private held: Buffer = Buffer.alloc(0);

  constructor(sandboxId: string) {
    // With the high bit set, no byte of it can complete a cut frame header or JSON text.
    this.marker = Buffer.from([0xff, 0xfe, ...Buffer.from(sandboxId).map((byte) => byte | 0x80)]);
  }

  encode({ nonce, version, epoch }: Hello): Buffer {
    const fields = Buffer.alloc(FIELDS_BYTES);
    fields.writeUInt32BE(nonce, 0);
    fields.writeUInt32BE(version, 4);
    fields.writeUInt32BE(epoch, 8);
    return Buffer.concat([this.marker, fields]);
  }

  /** Splits the stream into hellos and the bytes around them. What may be the start of a hello waits for the rest. */
  scan(chunk: Buffer, onBytes: (bytes: Buffer) => void, onHello: (hello: Hello) => void): void {
    let rest = this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    for (;;) {
      const found = rest.indexOf(this.marker);
      const start = found >= 0 ? found : this.partialMarkerStart(rest);
      if (start > 0) onBytes(rest.subarray(0, start));
      const fields = start + this.marker.length;
      if (rest.length < fields + FIELDS_BYTES) {
        this.held = Buffer.from(rest.subarray(start));
        return;
      }
      onHello({
        nonce: rest.readUInt32BE(fields),
        version: rest.readUInt32BE(fields + 4),
        epoch: rest.readUInt32BE(fields + 8),
      });
      rest = rest.subarray(fields + FIELDS_BYTES);
    }
  }

  private partialMarkerStart(bytes: Buffer): number {
    for (let start = Math.max(0, bytes.length - this.marker.length); start < bytes.length; start++) {
      if (bytes[start] === 0xff && this.marker.subarray(0, bytes.length - start).equals(bytes.subarray(start))) {
        return start;
      }
    }
    return bytes.length;
  }
}
