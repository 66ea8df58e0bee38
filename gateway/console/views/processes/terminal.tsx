import { RotateCw, X } from "lucide-preact";
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { call } from "../../api/call.js";
import { Button } from "../../ui/button.js";
import { useTask } from "../../ui/load.js";
import { Badge, Problem, type Tone } from "../../ui/parts.js";
import type { ShellState } from "./shell-session.js";

const TONES: Record<ShellState["status"], Tone> = {
  starting: "warn",
  connected: "good",
  reconnecting: "warn",
  ended: "quiet",
};

export function Terminal({ sandbox }: { sandbox: string }): VNode {
  const screen = useRef<HTMLDivElement>(null);
  const [round, setRound] = useState(0);
  const [{ status, id }, setState] = useState<ShellState>({ status: "starting" });
  const error = useTask(
    async (signal) => {
      setState({ status: "starting" });
      // The emulator is larger than the rest of the page, so it is loaded only here.
      const { runShell } = await import("./shell-session.js");
      await runShell(screen.current as HTMLElement, sandbox, signal, setState);
    },
    [sandbox, round],
  );
  const shown = error ? "ended" : status;
  return (
    <>
      <Problem error={error} />
      <div class="card viewer terminal-frame">
        <header>
          <Badge tone={TONES[shown]}>{shown}</Badge>
          <span class="gap" />
          {shown === "ended" ? (
            <Button label="New terminal" icon={RotateCw} onClick={() => setRound(round + 1)} />
          ) : (
            id && (
              <Button
                label="Close terminal"
                icon={X}
                onClick={() => call("process.signal", { id, signal: "SIGKILL" }, { sandbox })}
              />
            )
          )}
        </header>
        <div class="screen">
          <div ref={screen} />
        </div>
      </div>
    </>
  );
}
