import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import {
  type CreateDeepAgentParams,
  createDeepAgent,
  type DeepAgent,
  GENERAL_PURPOSE_SUBAGENT,
  type SubAgent,
} from "deepagents";
import { type AgentMiddleware, type ToolCallRequest, toolErrorMiddleware } from "langchain";
import type * as z from "zod";
import { RoutedBackend } from "../backend/routed-backend.js";
import type { RunConfig } from "../backend/run-config.js";
import { SandboxBackend, type SandboxBackendOptions } from "../backend/sandbox-backend.js";
import type { Fumehood } from "../client/fumehood.js";
import type { Sandbox } from "../client/sandbox.js";
import { SqlCheckpointer } from "../persistence/checkpointer.js";
import { localDatabase } from "../persistence/database.js";
import { SqlStore } from "../persistence/store.js";
import { FumehoodError, sentence } from "../protocol/errors.js";
import { isWithin, SKILLS, WORKSPACE } from "../protocol/paths.js";
import { parseInput, workdir as workdirSchema } from "../protocol/schemas.js";
import { refuseUnknownTools, withApprovals } from "./approvals.js";
import { briefingMiddleware } from "./briefing.js";
import { CheckpointFiles } from "./checkpoint-files.js";
import { type Filesystem, type FilesystemOptions, planFilesystem } from "./filesystem.js";
import { chooseModel } from "./model.js";
import { allows, readOnlyFolders } from "./permissions.js";
import * as settings from "./settings.js";
import { freshSkills, SkillsMirror } from "./skills.js";

type SandboxOptions = Pick<
  SandboxBackendOptions,
  | "setup"
  | "env"
  | "limits"
  | "image"
  | "from"
  | "workdir"
  | "network"
  | "runtime"
  | "timeoutMs"
  | "onOutput"
  | "onInfrastructureError"
>;

export interface SandboxAgentOptions
  extends Omit<CreateDeepAgentParams, "backend" | "stateSchema" | "responseFormat">,
    SandboxOptions {
  hood: Fumehood;
  /** Changes or adds routes outside the sandbox. */
  filesystem?: FilesystemOptions;
  /** Calls that wait for a person to approve, edit or reject them. */
  approvals?: z.input<typeof settings.approvals>;
  /** With false, steps take no snapshots, and the files stay as they are when the conversation is rewound. */
  snapshots?: boolean;
  stateSchema?: object;
  responseFormat?: object;
}

export interface SandboxAgent extends DeepAgent {
  /** The sandbox of the thread in this config. */
  sandboxFor(config: RunConfig): Promise<Sandbox>;
  /** For the gateway that hosts it. */
  readonly wiring: {
    filesystem: Filesystem;
    rules: settings.Rule[];
    sandbox: Pick<SandboxOptions, "image" | "from" | "workdir" | "network" | "runtime">;
    modelProblem?: FumehoodError;
    withFiles(checkpointer: BaseCheckpointSaver): BaseCheckpointSaver;
  };
}

/** deepagents accepts rules only under these. Ours have been checked against the shell already. */
class GuardedBackend extends RoutedBackend {
  override get routePrefixes(): string[] {
    return ["/"];
  }
}

const invalid = (reason: string, hint: string): FumehoodError => new FumehoodError("invalid_input", reason, { hint });

/** A deep agent with a sandbox for each thread, durable threads and memory, and permissions that bind its shell. */
export function createSandboxAgent(given: SandboxAgentOptions): SandboxAgent {
  const { hood, filesystem: routes = {}, approvals: asked = {}, snapshots = true, ...others } = withHostSettings(given);
  const {
    setup,
    env,
    limits,
    image,
    from,
    workdir: chosen,
    network,
    runtime,
    timeoutMs,
    onOutput,
    onInfrastructureError,
    ...options
  } = others;
  const workdir = parseInput(workdirSchema, chosen ?? WORKSPACE, "workdir");
  if ("backend" in options)
    throw invalid("createSandboxAgent makes its own backend.", "Add yours as a route in filesystem.");
  const { identity, home } = hood;
  const database = home?.database ?? localDatabase();
  const scope = JSON.stringify([identity.tenant, identity.user]);
  const { store = new SqlStore(database), checkpointer = new SqlCheckpointer(database, { scope }) } = options;

  const filesystem = planFilesystem(routes, store, identity, workdir);
  const { "/": scratch, ...backends } = filesystem.backends;
  const rulesOf = (permissions: unknown = []): settings.Rule[] => [
    ...filesystem.rules,
    ...parseInput(settings.permissions, permissions, "permissions"),
  ];
  const rules = rulesOf(options.permissions);
  const readOnly = readOnlyFolders(rules, Object.keys(backends), workdir);
  const isReadable = (path: string): boolean => allows(rules, "read", path);

  const files = snapshots ? new CheckpointFiles(hood, onInfrastructureError) : undefined;
  const withFiles = (saver: BaseCheckpointSaver): BaseCheckpointSaver => files?.wrap(saver) ?? saver;
  const sandbox = new SandboxBackend(hood, {
    async setup(box, config) {
      await setup?.(box, config);
      await files?.saveStart(box, config);
    },
    onChange: (config) => files?.noteChange(config),
    ...{ env, limits, image, from, workdir, network, runtime, timeoutMs, onInfrastructureError, readOnly },
    onOutput: home?.onOutput
      ? (text, config) => Promise.all([home.onOutput?.(text, config), onOutput?.(text, config)])
      : onOutput,
    beforeCommand: SKILLS in backends ? (box) => mirror.update(box) : undefined,
  });
  const backend: RoutedBackend = new GuardedBackend(scratch as never, { ...backends, [workdir]: sandbox });
  const mirror = new SkillsMirror(backend, isReadable);

  const { memory = "/memories" in backends ? ["/memories/profile.md"] : [] } = options;
  const { skills = SKILLS in backends ? [`${SKILLS}/`] : [] } = options;
  const { model, problem: modelProblem } = chooseModel(options.model);
  const briefingFor = (own: settings.Rule[]) =>
    briefingMiddleware(
      { filesystem, workdir, rules: own, readOnly, memory: memory.filter((path) => allows(own, "read", path)) },
      backend,
      modelProblem,
    );
  const approvals = parseInput(settings.approvals, asked, "approvals");
  const interruptOn = withApprovals(options.interruptOn, approvals);

  function wired(spec: SubAgent): SubAgent {
    const own = spec.permissions ? rulesOf(spec.permissions) : rules;
    // The shell has the parent's copy of the skills.
    const hidden = Object.keys(backends).filter((folder) => own === rules || !isWithin(folder, SKILLS));
    if (String(readOnlyFolders(own, own === rules ? Object.keys(backends) : hidden, workdir)) !== String(readOnly)) {
      const reason = `The permissions of the sub-agent ${spec.name} would not hold: it shares its parent's sandbox.`;
      throw invalid(reason, "Give both the same rules for the sandbox's folders.");
    }
    refuseOwnFileTools(spec, own);
    return {
      ...spec,
      permissions: own,
      interruptOn: spec.interruptOn ? withApprovals(spec.interruptOn, approvals) : interruptOn,
      middleware: [briefingFor(own), ...(spec.middleware ?? [])],
    };
  }

  const { subagents = [], middleware = [] } = options;
  // deepagents' own would get none of our middleware.
  const general = subagents.some(({ name }) => name === GENERAL_PURPOSE_SUBAGENT.name)
    ? []
    : [{ ...GENERAL_PURPOSE_SUBAGENT, skills }];
  const declared = subagents.filter((spec): spec is SubAgent => !("runnable" in spec || "graphId" in spec));
  refuseOwnFileTools(options, rules);
  refuseUnknownTools(
    approvals.tools,
    [options, ...declared].flatMap((owner) => [owner, ...(owner.middleware ?? [])]),
  );

  const agent = createDeepAgent({
    ...(options as object),
    ...{ model, backend, store, skills, interruptOn, permissions: rules, memory: [] },
    checkpointer: typeof checkpointer === "object" ? withFiles(checkpointer) : checkpointer,
    middleware: [
      ...(files ? [files.middleware] : []),
      briefingFor(rules),
      unknownSubagents([...general, ...subagents]),
      ...(skills.length > 0 ? [freshSkills] : []),
      ...middleware,
    ],
    subagents: [
      ...general.map(wired),
      ...subagents.map((spec) => (declared.includes(spec as SubAgent) ? wired(spec as SubAgent) : spec)),
    ],
    // Only this has a checkpoint written before a tool starts, which its key depends on.
  }).withConfig({ durability: "sync" } as object);
  return Object.assign(agent as unknown as DeepAgent, {
    sandboxFor: (config: RunConfig) => sandbox.sandboxFor(config),
    wiring: { filesystem, rules, sandbox: { image, from, workdir, network, runtime }, modelProblem, withFiles },
  });
}

/** A gateway's config file and its agent module may both have their say, but neither silently overrules the other. */
function withHostSettings(given: SandboxAgentOptions): SandboxAgentOptions {
  if (!given?.hood)
    throw invalid("createSandboxAgent needs a hood.", "Pass the result of Fumehood.open() or connect().");
  const { settings: fromHost = {} } = given.hood.home ?? {};
  const twice = Object.keys(fromHost).find((key) => key !== "model" && Reflect.get(given, key) !== undefined);
  if (twice) throw invalid(`Both the config file and the agent module set ${twice}.`, "Keep one of them.");
  return { ...given, ...fromHost };
}

function refuseOwnFileTools(
  { middleware = [] }: { middleware?: ReadonlyArray<{ name: string }> },
  rules: settings.Rule[],
): void {
  if (rules.length === 0 || !middleware.some(({ name }) => name === "FilesystemMiddleware")) return;
  throw invalid(
    "The permissions would not hold: deepagents drops them for a FilesystemMiddleware of your own.",
    "Remove it.",
  );
}

/** deepagents would end the run if the model named one that does not exist. */
function unknownSubagents(known: Array<{ name: string }>): AgentMiddleware {
  const onError = (error: unknown, { toolCall }: ToolCallRequest): string | undefined =>
    known.some(({ name }) => name === toolCall.args.subagent_type) ? undefined : sentence(error);
  return { ...toolErrorMiddleware({ tools: ["task"], onError }), name: "UnknownSubagents" };
}
