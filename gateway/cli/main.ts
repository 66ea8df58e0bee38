import { Command, Option } from "commander";
import { VERSION } from "../package.js";
import { exitEvenIfBusy, FAILED, say } from "./output.js";
import { duration, hosts, ports, positiveNumber, variable, wholeNumber } from "./values.js";

type Action = (...parameters: never[]) => Promise<number> | Promise<void>;

/** Loads a command's code only when it runs. What it returns is the exit code. */
const lazily =
  <Name extends string>(load: () => Promise<Record<NoInfer<Name>, Action>>, name: Name) =>
  async (...parameters: unknown[]): Promise<void> => {
    process.exitCode = (await (await load())[name](...(parameters as never[]))) ?? 0;
  };
const commands = () => import("./commands/exec.js");
const sandboxes = () => import("./commands/sandboxes.js");
const transfers = () => import("./commands/transfer.js");
const processes = () => import("./commands/processes.js");
const tokens = () => import("./commands/tokens.js");
const upkeep = () => import("./commands/upkeep.js");
const agents = () => import("./commands/agent.js");
const memories = () => import("./commands/memory.js");
const secrets = () => import("./commands/secrets.js");
const snapshots = () => import("./commands/snapshots.js");
const backups = () => import("./commands/backup.js");

const program = new Command("fumehood")
  .description("Run commands in disposable Docker containers, directly or through a gateway.")
  .version(VERSION)
  .enablePositionalOptions()
  .addHelpText("after", "\nCommands that call a gateway read FUMEHOOD_URL, FUMEHOOD_TOKEN and FUMEHOOD_USER.")
  // Commander's own 1 would look like the command's.
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : FAILED));

const withJson = (command: Command): Command => command.option("--json", "print the result as JSON");
const client = (signature: string, description: string, parent = program): Command =>
  withJson(parent.command(signature).description(description))
    .option("--url <address>", "the gateway, instead of FUMEHOOD_URL")
    .option("--user <name>", "with a service token, the user to act for");
const withDataFolder = (command: Command): Command =>
  command
    .option("--data-dir <folder>", "where the gateway keeps its database, instead of FUMEHOOD_DATA_DIR")
    .option("--config <file>", "the gateway's YAML or JSON settings, instead of FUMEHOOD_CONFIG");
const withAgentModule = (command: Command): Command =>
  withDataFolder(command).option("--agent <file>", "a module that exports an agent of your own");
const agentCommand = (signature: string, description: string, parent?: Command): Command =>
  withAgentModule(client(signature, description, parent));
const withVariables = (command: Command): Command =>
  command.option("-e, --env <NAME=VALUE>", "set a variable (repeatable)", variable);
const withAllow = (command: Command): Command =>
  command.option(
    "--allow <host>",
    "a host, like *.example.org:8443, or a group, that it may reach (repeatable)",
    hosts,
  );
const withImage = (command: Command): Command =>
  command.option("--image <name>", "any Linux image; a missing one is pulled");
const withSpec = (command: Command): Command =>
  withImage(withAllow(withVariables(command)))
    .option("--from <snapshot>", "start with the files and options of this snapshot, by its id")
    .option("--workdir <folder>", "a folder of the image to use instead of /workspace, with what it holds")
    .option("--runtime <name>", "one of the engine's, such as gVisor's runsc")
    .option("--memory-mb <n>", "the memory limit", positiveNumber)
    .option("--disk-mb <n>", "the disk limit", positiveNumber)
    .option("--cpus <n>", "the processor limit", positiveNumber)
    .option("--processes <n>", "the limit on processes and threads", positiveNumber);
const withCommand = (command: Command): Command =>
  command
    .argument("<command...>", "a program and its arguments, or one quoted line for bash")
    .option("--timeout <seconds>", "kill the command after this long (default: a day)", positiveNumber);
const withCopying = (command: Command): Command =>
  command.option("--ignored", "also copy what git ignores").option("-v, --verbose", "list all that was not copied");

program.commandsGroup("With or without a gateway:");
withDataFolder(
  withSpec(withCopying(withCommand(client("run", "Copy a folder into a new sandbox, run a command, and clean up.")))),
)
  .usage("[options] -- <command...>")
  .option("--dir <folder>", "the folder to copy", ".")
  .option("--no-dir", "copy none")
  .option("--allow-private <host>", "like --allow, for a host on a private network or this machine", hosts)
  .option("--pull", "copy changed files back afterwards")
  .passThroughOptions()
  .action(lazily(() => import("./commands/run.js"), "run"));
withImage(
  withAllow(
    withCopying(agentCommand("agent [task...]", "Have an agent work on a copy of a folder. With no task, talk to it.")),
  ),
)
  .option("--dir <folder>", "the folder to copy", ".")
  .option("--thread <id>", "the conversation to go on with, or to start")
  .option("--model <provider:name>", "such as anthropic:claude-sonnet-4-6, or openai:NAME with OPENAI_BASE_URL")
  .option("--apply", "copy the changes back without asking")
  .option("--no-apply", "only show the changes")
  .action(lazily(agents, "agent"));
withDataFolder(withSpec(withCopying(client("mcp", "Serve sandboxes to a coding assistant, as MCP on stdio."))))
  .option("--sandbox <name>", "keep to this one sandbox, whose files outlive the server")
  .option("--dir <folder>", "a folder to copy into the sandbox")
  .option("--pull", "let the assistant copy the sandbox's changes back to that folder")
  .action(lazily(() => import("./commands/mcp.js"), "mcp"));
const thread = program.command("thread").description("List and delete the agent's conversations.");
agentCommand("ls", "List your threads.", thread).action(lazily(agents, "listThreads"));
agentCommand("rm <thread...>", "Delete threads, with their sandboxes.", thread).action(lazily(agents, "removeThreads"));
const memory = program.command("memory").description("See and change what the agent keeps across threads.");
for (const [signature, description, action] of [
  ["ls [path]", "List the files in /memories/, /shared/ and /skills/.", "list"],
  ["cat <path>", "Print one. A relative path is under /memories/.", "show"],
  ["edit <path>", "Open one in $EDITOR.", "edit"],
  ["put <path> <source>", "Store a file or a folder of this machine's, or - for stdin.", "put"],
  ["rm <path>", "Remove a file or a folder.", "remove"],
] as const) {
  agentCommand(signature, description, memory).action(lazily(memories, action));
}
const secret = program.command("secret").description("Keep tokens that sandboxes can use but never see.");
withDataFolder(
  client("set <NAME>", "Store a value, from stdin or a prompt. Sandboxes get a placeholder in $NAME.", secret),
)
  .requiredOption("--host <host>", "where it may be sent, over HTTPS (repeatable)", hosts)
  .action(lazily(secrets, "set"));
withDataFolder(client("ls", "List yours, and your tenant's.", secret).alias("list")).action(lazily(secrets, "list"));
withDataFolder(client("rm <NAME>", "Remove one.", secret)).action(lazily(secrets, "remove"));
program
  .command("doctor")
  .description("Check the set-up with a real sandbox, and say how to fix what is wrong.")
  .action(lazily(() => import("./commands/doctor.js"), "doctor"));

program.commandsGroup("Sandboxes on a gateway:");
client("ls", "List your sandboxes.").action(lazily(sandboxes, "list"));
withSpec(client("create <sandbox>", "Create a sandbox, or change its options.")).action(lazily(sandboxes, "create"));
withAllow(client("network <sandbox>", "Show or replace the hosts that a sandbox may reach."))
  .addOption(new Option("--none", "close it").conflicts("allow"))
  .action(lazily(sandboxes, "network"));
withVariables(withCommand(client("exec <sandbox>", "Run a command, creating the sandbox if need be.")))
  .usage("[options] <sandbox> -- <command...>")
  .option("--cwd <folder>", "the folder to run it in")
  .option("-d, --detach", "leave it running, with no timeout by default, and print its id")
  .action(lazily(commands, "exec"));
client("shell <sandbox> [command...]", "Open a terminal, creating the sandbox if need be.").action(
  lazily(() => import("./commands/shell.js"), "shell"),
);
for (const [name, description] of [
  ["push", "Copy a folder into the workspace, creating the sandbox if need be."],
  ["pull", "Copy back what changed since the push, or everything into a new folder."],
] as const) {
  withCopying(client(`${name} <sandbox>`, description))
    .argument("[folder]", "on this machine", ".")
    .option("--overwrite", "replace files that the receiving side has changed")
    .action(lazily(transfers, name));
}
const snapshot = program.command("snapshot").description("Save a sandbox's files, and put them back.");
client("create <sandbox> [label]", "Save the workspace and the home folder, and print the id.", snapshot).action(
  lazily(snapshots, "create"),
);
client("ls <sandbox>", "List its snapshots.", snapshot).alias("list").action(lazily(snapshots, "list"));
client("restore <sandbox> <snapshot>", "Put its files back, by a snapshot's id or label.", snapshot)
  .option("--no-keep", "do not save the present first")
  .action(lazily(snapshots, "restore"));
client("rm <sandbox> <snapshot...>", "Remove snapshots.", snapshot).action(lazily(snapshots, "remove"));
client("diff <sandbox> [from] [to]", "Print a patch between snapshots, or since the last push, snapshot or restore.")
  .option("--list", "only name the files")
  .action(lazily(snapshots, "diff"));
client("fork <sandbox> <new>", "Make a new sandbox with this one's files and options.").action(
  lazily(snapshots, "fork"),
);
client("ps <sandbox>", "List the processes that were left running.").action(lazily(processes, "list"));
client("logs <sandbox> [process]", "Print a process's output; by default the newest one's.")
  .option("-f, --follow", "go on until it ends, and exit with its code")
  .option("--offset <bytes>", "where to start", wholeNumber)
  .action(lazily(processes, "logs"));
client("kill <sandbox> <process>", "Send a signal to a process.")
  .option("-s, --signal <name>", "such as INT or KILL", "TERM")
  .action(lazily(processes, "kill"));
client("forward <sandbox>", "Reach a server in the sandbox through a port on this machine.")
  .argument("<port>", "PORT or LOCAL_PORT:PORT; a local port of 0 picks a free one", ports)
  .action(lazily(sandboxes, "forward"));
client("rm <sandbox...>", "Destroy sandboxes, with their files.").action(lazily(sandboxes, "remove"));
client("df", "Show the disk space that sandboxes take.").action(lazily(upkeep, "usage"));
client("prune", "Destroy sandboxes that have long been unused.")
  .requiredOption("--older-than <duration>", "such as 12h or 30d", duration)
  .option("--dry-run", "only list them")
  .action(lazily(upkeep, "prune"));
client("audit [sandbox]", "Show who ran or changed what, newest first.")
  .option("--limit <n>", "how many entries", positiveNumber, 50)
  .action(lazily(upkeep, "audit"));

program.commandsGroup("Running a gateway:");
withAgentModule(program.command("serve").description("Run the gateway."))
  .option("--port <n>", "0 picks a free one (default: 7411)", wholeNumber)
  .option("--host <address>", "where to listen (default: 127.0.0.1)")
  .action(lazily(() => import("./commands/serve.js"), "serve"));
const token = program.command("token").description("Create, list and revoke tokens.");
const tokenCommand = (signature: string, description: string): Command =>
  withJson(withDataFolder(token.command(signature).description(description))).addHelpText(
    "after",
    "\nWith FUMEHOOD_TOKEN and neither --data-dir nor --config it calls the gateway. Otherwise it opens its database.",
  );
tokenCommand("create", "Print a new token. It is not shown again.")
  .option("--tenant <name>", "alone, this makes the tenant's service token, which may act for any of its users")
  .option("--user <name>", "one of the tenant's users")
  .addOption(new Option("--role <role>", "instead of a tenant").choices(["admin", "metrics"]))
  .action(lazily(tokens, "create"));
tokenCommand("list", "List the tokens.").action(lazily(tokens, "list"));
tokenCommand("revoke <id>", "Revoke a token, which closes its connections.").action(lazily(tokens, "revoke"));
for (const [name, description] of [
  ["backup", "Save the database and all sandboxes' files. The gateway may be running."],
  ["restore", "Fill an empty data folder, and the engine, from a backup."],
] as const) {
  withJson(withDataFolder(program.command(name).description(description)))
    .argument("<file>", "a .tar.gz, or - for a pipe")
    .action(lazily(backups, name));
}

void program
  .parseAsync()
  .catch((error: Error) => {
    say(error.message);
    process.exitCode = FAILED;
  })
  .finally(exitEvenIfBusy);
