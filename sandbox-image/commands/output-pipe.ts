import { constants, openSync, readSync } from "node:fs";
import { Socket } from "node:net";

/** One buffer serves every read, which keeps memory flat however much a command prints. */
const buffer = Buffer.allocUnsafeSlow(64 * 1024);
/** Enough for the largest pipe, and a limit in case a background job keeps writing. */
const MAX_DRAIN_READS = 16;

/** The reading end of a shell's stdout or stderr. It stays open for as long as anything can write to it. */
export class OutputPipe {
  /** The bytes are valid only during the call. */
  onData?: (bytes: Buffer) => void;
  private readonly descriptor: number;
  private readonly socket: Socket;

  constructor(pid: number, shellDescriptor: number) {
    this.descriptor = openSync(`/proc/${pid}/fd/${shellDescriptor}`, constants.O_RDONLY | constants.O_NONBLOCK);
    const callback = (length: number): boolean => {
      this.onData?.(buffer.subarray(0, length));
      return true;
    };
    this.socket = new Socket({ fd: this.descriptor, writable: false, onread: { buffer, callback } });
    this.socket.on("error", () => {}).resume();
  }

  pause(): void {
    this.socket.pause();
  }

  resume(): void {
    this.socket.resume();
  }

  /** Hands over what is in the pipe now. Whatever background jobs write later is read and dropped. */
  finish(): void {
    try {
      for (let reads = 0; reads < MAX_DRAIN_READS && !this.socket.destroyed; reads++) {
        const length = readSync(this.descriptor, buffer);
        if (length === 0) this.socket.destroy();
        else this.onData?.(buffer.subarray(0, length));
      }
    } catch {
      // EAGAIN: the pipe is empty, but a background job holds it open.
    }
    this.onData = undefined;
    if (!this.socket.destroyed) this.resume();
  }
}
