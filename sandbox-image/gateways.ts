import { closeSync, openSync } from "node:fs";
import { createServer, Socket } from "node:net";
import type { Readable, Writable } from "node:stream";

/** Serves the gateways that speak through these streams. */
export type Listener = (input: Readable, output: Writable) => void;

/** The container's stdio, which all who attach share. */
export function listenOnStdio(listener: Listener): void {
  listener(
    new Socket({ fd: 0, readable: true, writable: false }),
    new Socket({ fd: 1, readable: false, writable: true }),
  );
}

/**
 * For an engine that logs a container's stdio. Each gateway has a connection of its own, so one that is frozen holds
 * up no other. The socket is abstract: it has no file that a command could remove.
 */
export function listenOnSocket(name: string, listener: Listener): void {
  const onConnection = (socket: Socket): void =>
    listener(
      socket.on("error", () => {}),
      socket,
    );
  createServer(onConnection).listen(`\0${name}`, () => {
    // Commands could write to the log through /proc. A new descriptor takes the lowest number that is free.
    for (const descriptor of [1, 2]) {
      closeSync(descriptor);
      openSync("/dev/null", "w");
    }
  });
}
