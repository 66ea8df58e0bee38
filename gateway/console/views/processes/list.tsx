import { ArrowLeft, Cpu, Play, Square, X } from "lucide-preact";
import type { VNode } from "preact";
import type { ProcessInfo } from "../../../protocol/schemas.js";
import { call } from "../../api/call.js";
import { go, href } from "../../route.js";
import { Button, submitting, useAction } from "../../ui/button.js";
import { plain } from "../../ui/format.js";
import { useLoad } from "../../ui/load.js";
import { Await, Empty, Outcome, Time } from "../../ui/parts.js";
import { type Column, Table } from "../../ui/table.js";
import { Log } from "./log.js";

const linkTo = (sandbox: string, ...id: string[]): string => href(["sandboxes", sandbox, "processes", ...id]);

function Launcher({ sandbox }: { sandbox: string }): VNode {
  const [run, isBusy] = useAction();
  async function spawn(command: string): Promise<void> {
    go(linkTo(sandbox, (await call("process.spawn", { command, stdin: false }, { sandbox })).id));
  }
  return (
    <form class="toolbar" onSubmit={submitting(({ command = "" }) => run(() => spawn(command)))}>
      <input
        class="gap code"
        name="command"
        aria-label="Command"
        placeholder="A command to run in the background"
        required
        autocomplete="off"
        spellcheck={false}
      />
      <Button label="Run" icon={Play} look="primary" disabled={isBusy} />
    </form>
  );
}

function Process({ sandbox, process }: { sandbox: string; process: ProcessInfo }): VNode {
  const { id, command, ending, exitCode } = process;
  const send = (signal: "SIGTERM" | "SIGKILL") => () => call("process.signal", { id, signal }, { sandbox });
  return (
    <>
      <div class="toolbar">
        <Button label="All processes" icon={ArrowLeft} look="icon" onClick={() => go(linkTo(sandbox))} />
        <code class="gap clipped" title={plain(command)}>
          {plain(command)}
        </code>
        <Outcome outcome={ending} exitCode={exitCode} />
        {!ending && <Button label="Stop" icon={Square} onClick={send("SIGTERM")} />}
        {!ending && <Button label="Kill" icon={X} onClick={send("SIGKILL")} />}
      </div>
      <Log key={id} sandbox={sandbox} id={id} />
    </>
  );
}

export function Processes({ sandbox, shown }: { sandbox: string; shown?: string }): VNode {
  const loaded = useLoad((signal) => call("process.list", {}, { sandbox, signal }), [sandbox, shown], {
    everyMs: 2000,
  });
  const columns: Column<ProcessInfo>[] = [
    {
      ...{ title: "Command", look: "main" },
      cell: ({ id, command }) => (
        <a href={linkTo(sandbox, id)}>
          <code>{plain(command.slice(0, 500))}</code>
        </a>
      ),
    },
    {
      title: "Kind",
      look: "extra",
      cell: ({ terminal }) => <span class="muted">{terminal ? "terminal" : "process"}</span>,
    },
    { title: "State", cell: ({ ending, exitCode }) => <Outcome outcome={ending} exitCode={exitCode} /> },
    { title: "Started", look: "extra", cell: ({ startedAt }) => <Time ms={startedAt} /> },
  ];

  function content({ processes }: { processes: ProcessInfo[] }): VNode {
    const process = processes.find(({ id }) => id === shown);
    if (process) return <Process sandbox={sandbox} process={process} />;
    return (
      <>
        <Launcher sandbox={sandbox} />
        {processes.length > 0 ? (
          <Table label="Processes" columns={columns} rows={processes.toReversed()} keyOf={({ id }) => id} />
        ) : (
          <Empty icon={Cpu} title="No processes yet">
            Servers and long jobs that were spawned show here with their logs. Other commands are under Audit.
          </Empty>
        )}
      </>
    );
  }
  return <Await loaded={loaded}>{content}</Await>;
}
