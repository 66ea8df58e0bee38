import { Plus, Sparkles } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { threads } from "../../api/threads.js";
import { go, href, type Route } from "../../route.js";
import { Button } from "../../ui/button.js";
import { contains, plain } from "../../ui/format.js";
import { useLoad } from "../../ui/load.js";
import { Await, Empty, Heading, Problem, SearchBox, Time } from "../../ui/parts.js";
import { Composer } from "./composer.js";
import { Status, ThreadPage, titleOf } from "./thread.js";

const PAGE = 100;
/** The most that one search returns. */
const MOST = 1000;
const TITLE_CHARS = 80;

function NewThread(): VNode {
  const { error } = useLoad(threads.check, []);
  async function send(text: string): Promise<void> {
    await threads.check();
    const { thread_id: id } = await threads.create(
      text.trim().replace(/\s+/g, " ").slice(0, TITLE_CHARS).toWellFormed(),
    );
    await threads.say(id, text);
    go(href(["threads", id]));
  }
  return (
    <>
      <Heading title="New thread" />
      <div class="conversation">
        <Empty icon={Sparkles} title="What should the agent do?">
          It gets a sandbox of its own for this thread, and your memories.
        </Empty>
      </div>
      <Problem error={error} />
      <Composer send={send} />
    </>
  );
}

export function Threads({ path: [, shown], query }: Route): VNode {
  const [limit, setLimit] = useState(PAGE);
  const [find, setFind] = useState("");
  const wanted = find ? MOST : limit;
  const loaded = useLoad((signal) => threads.search({ limit: wanted }, signal), [wanted], {
    everyMs: 3000,
    keep: true,
  });
  return (
    <div class={`split ${shown || query.new ? "open" : ""}`}>
      <nav aria-label="Threads">
        <div class="toolbar">
          <SearchBox label="Filter threads" value={find} onInput={setFind} />
          <Button label="New thread" icon={Plus} look="icon" onClick={() => go(href(["threads"], { new: "1" }))} />
        </div>
        <Await loaded={loaded}>
          {(found) => (
            <div class="items">
              {found
                .filter((thread) => contains(`${titleOf(thread)} ${thread.thread_id}`, find))
                .map((thread) => (
                  <a
                    key={thread.thread_id}
                    href={href(["threads", thread.thread_id])}
                    aria-current={thread.thread_id === shown ? "page" : undefined}
                  >
                    <strong class="clipped">{plain(titleOf(thread))}</strong>
                    <Time ms={Date.parse(thread.updated_at)} />
                    {thread.status !== "idle" && <Status {...thread} />}
                  </a>
                ))}
              {found.length === 0 && <p class="muted">No threads yet.</p>}
              {found.length === wanted && wanted < MOST && (
                <Button label="Show more" onClick={() => setLimit(limit + PAGE)} />
              )}
            </div>
          )}
        </Await>
      </nav>
      <div class="pane">{shown ? <ThreadPage key={shown} id={shown} /> : <NewThread />}</div>
    </div>
  );
}
