import { ArrowLeft, Box, MessageSquareOff, Trash2, Undo2 } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { FumehoodError } from "../../../protocol/errors.js";
import { persistently } from "../../api/request.js";
import { followRun, isActive, type ThreadSummary, threads } from "../../api/threads.js";
import { go, href } from "../../route.js";
import { useStore } from "../../store.js";
import { Button } from "../../ui/button.js";
import { ask } from "../../ui/dialog.js";
import { useFollowEnd } from "../../ui/follow-end.js";
import { plain } from "../../ui/format.js";
import { refresh, useLoad, useTask } from "../../ui/load.js";
import { Await, Badge, Empty, Heading, Problem, type Tone } from "../../ui/parts.js";
import { isVisible } from "../../waiting.js";
import { Approvals } from "./approvals.js";
import { Composer } from "./composer.js";
import { Messages } from "./messages.js";
import { Transcript } from "./transcript.js";

const STATUSES: Record<ThreadSummary["status"], [string, Tone]> = {
  idle: ["idle", "quiet"],
  busy: ["running", "live"],
  interrupted: ["needs you", "warn"],
  error: ["failed", "bad"],
};
const REDRAW_MS = 50;

export const titleOf = ({ metadata, thread_id }: ThreadSummary): string =>
  typeof metadata?.title === "string" && metadata.title ? metadata.title : thread_id;

export function Status({ status }: ThreadSummary): VNode {
  const [text, tone] = STATUSES[status];
  return <Badge tone={tone}>{text}</Badge>;
}

interface View {
  transcript: Transcript;
  isRunning: boolean;
}

/** Shows the stored conversation, and follows its runs until none is going. */
async function watch(id: string, signal: AbortSignal, show: (view: View) => void): Promise<void> {
  for (let hasFollowed = false; ; hasFollowed = true) {
    // In this order, a run that ends in between is followed for nothing, and not missed.
    const runs = await threads.runs(id, signal);
    const transcript = new Transcript(await threads.state(id, signal));
    const active = runs.findLast(isActive);
    if (!active) {
      // A failed run's stream has its error.
      if (runs[0]?.status === "error")
        await followRun(runs[0], signal, (event) => event.event === "error" && transcript.apply(event));
      show({ transcript, isRunning: false });
      return hasFollowed ? refresh() : undefined;
    }
    let timer: unknown;
    const draw = (): void => {
      timer = undefined;
      if (!signal.aborted) show({ transcript, isRunning: true });
    };
    draw();
    await followRun(active, signal, (event) => {
      transcript.apply(event);
      timer ??= setTimeout(draw, REDRAW_MS);
    }).finally(() => clearTimeout(timer as number));
  }
}

function askToDelete(thread: ThreadSummary): void {
  ask({
    title: "Delete this thread?",
    text: "The conversation and its sandbox are removed for good. Memories stay.",
    action: "Delete",
    isDangerous: true,
    run: () => threads.remove(thread.thread_id).then(() => go(href(["threads"]))),
  });
}

function askToUndo(id: string): void {
  ask({
    title: "Undo the last message?",
    text: "The conversation and the sandbox's files go back to just before it. Memories stay as they are.",
    action: "Undo",
    run: () => threads.undo(id),
  });
}

function Conversation({ thread }: { thread: ThreadSummary }): VNode {
  const { thread_id: id, status, updated_at } = thread;
  const [view, setView] = useState<View>();
  const frame = useFollowEnd<HTMLDivElement>();
  // A hidden tab gives its connection back, and catches up when it is shown.
  const isShown = useStore(isVisible);
  const error = useTask(
    async (signal) => isShown && persistently(signal, () => watch(id, signal, setView)),
    [status, updated_at, isShown],
  );
  const waiting = view && !view.isRunning ? view.transcript.interrupts : [];
  const failure = status === "error" && view?.transcript.error;

  async function stop(): Promise<void> {
    for (const run of (await threads.runs(id)).filter(isActive)) await threads.cancel(id, run.run_id);
  }
  async function send(text: string): Promise<void> {
    await threads.say(id, text);
    frame.current?.scrollTo({ top: frame.current.scrollHeight });
  }

  return (
    <>
      <Heading
        title={titleOf(thread)}
        note={
          <>
            <Status {...thread} /> <code class="clipped">{plain(id)}</code>
          </>
        }
      >
        <span class="back">
          <Button label="All threads" icon={ArrowLeft} look="icon" onClick={() => go(href(["threads"]))} />
        </span>
        <a class="button" href={href(["sandboxes", `thread:${encodeURIComponent(id)}`, "files"])}>
          <Box /> Sandbox
        </a>
        <Button
          label="Undo the last message"
          icon={Undo2}
          look="icon"
          disabled={status === "busy"}
          onClick={() => askToUndo(id)}
        />
        <Button label="Delete thread" icon={Trash2} look="icon" onClick={() => askToDelete(thread)} />
      </Heading>
      <div
        ref={frame}
        class="conversation"
        role="log"
        aria-label="Conversation"
        aria-busy={view?.isRunning}
        tabIndex={0}
      >
        <Await loaded={{ data: view, error }}>{(shown) => <Messages {...shown} />}</Await>
        {failure && (
          <Problem
            error={new FumehoodError("failed", `The run failed: ${failure}`, { hint: "Send a message to go on." })}
          />
        )}
        {waiting.length > 0 && (
          <Approvals
            key={waiting.map((one) => one.id).join()}
            interrupts={waiting}
            resume={(answers) => threads.resume(id, answers)}
          />
        )}
      </div>
      <Composer send={send} stop={view?.isRunning ? stop : undefined} hidden={!view || waiting.length > 0} />
    </>
  );
}

export function ThreadPage({ id }: { id: string }): VNode {
  const loaded = useLoad((signal) => threads.search({ ids: [id], limit: 1 }, signal), [id], { everyMs: 2000 });
  return (
    <Await loaded={loaded}>
      {([thread]) =>
        thread ? <Conversation thread={thread} /> : <Empty icon={MessageSquareOff} title="You have no such thread" />
      }
    </Await>
  );
}
