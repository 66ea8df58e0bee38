import { GitFork, Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import type { SandboxInfo } from "../../../protocol/schemas.js";
import { call } from "../../api/call.js";
import { href, type Route } from "../../route.js";
import { Button } from "../../ui/button.js";
import { useLoad } from "../../ui/load.js";
import { Await, Choices, Heading } from "../../ui/parts.js";
import { Trail } from "../audit.js";
import { Files } from "../files/files.js";
import { Processes } from "../processes/list.js";
import { Terminal } from "../processes/terminal.js";
import { Snapshots } from "../snapshots/list.js";
import { askToDestroy, askToFork } from "./actions.js";
import { Overview } from "./overview.js";
import { nameOf, STATS_EVERY_MS, StateBadge, stateOf } from "./state.js";

const TABS = ["overview", "files", "terminal", "processes", "snapshots", "audit"] as const;

function Page({ sandbox, path, query }: Route & { sandbox: SandboxInfo }): VNode {
  const { id } = sandbox;
  const live = useLoad((signal) => call("stats.sandboxes", { id }, { signal }), [id], { everyMs: STATS_EVERY_MS });
  const stats = live.data?.sandboxes[0];
  const tab = TABS.find((name) => name === path[2]) ?? "overview";
  const views: Record<typeof tab, VNode> = {
    overview: <Overview sandbox={sandbox} stats={stats} />,
    files: <Files sandbox={sandbox} query={query} />,
    terminal: <Terminal sandbox={id} />,
    processes: <Processes sandbox={id} shown={path[3]} />,
    snapshots: <Snapshots sandbox={id} query={query} />,
    audit: <Trail sandbox={nameOf(sandbox)} query={query} />,
  };
  const note = (
    <>
      {live.data && <StateBadge state={stateOf(sandbox, stats)} />} <code>{id}</code>
    </>
  );
  return (
    <>
      <Heading title={sandbox.name ?? "Unnamed sandbox"} note={note}>
        <Button label="Fork" icon={GitFork} onClick={() => askToFork(sandbox)} />
        <Button label="Destroy" icon={Trash2} onClick={() => askToDestroy(sandbox)} />
      </Heading>
      <Choices
        look="tabs"
        label="Views of the sandbox"
        links={TABS.map((text) => ({ to: href(["sandboxes", path[1] ?? id, text]), text, isCurrent: text === tab }))}
      />
      {views[tab]}
    </>
  );
}

/** Its address has the sandbox's id or its name. */
export function SandboxPage(place: Route): VNode {
  const sandbox = place.path[1];
  const loaded = useLoad((signal) => call("sandbox.info", {}, { sandbox, signal }), [sandbox], {
    everyMs: STATS_EVERY_MS,
  });
  const isGone = loaded.error?.code === "sandbox_not_found";
  return (
    <Await<SandboxInfo> loaded={isGone ? { error: loaded.error } : loaded}>
      {(info) => <Page key={info.id} sandbox={info} {...place} />}
    </Await>
  );
}
