import type { Interrupt } from "@langchain/langgraph-sdk";
import type { Decision, HITLRequest } from "langchain";
import { Check, Hand, Pencil, X } from "lucide-preact";
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { FumehoodError } from "../../../protocol/errors.js";
import { Button, submitting, useAction } from "../../ui/button.js";
import { plain } from "../../ui/format.js";
import { Badge, Field } from "../../ui/parts.js";
import { TextArea } from "../../ui/text-area.js";
import { Arguments, asText } from "./messages.js";

type Action = HITLRequest["actionRequests"][number];
type Decide = (decision: Decision) => Promise<void>;

const PAST = { approve: "approved", edit: "edited", reject: "rejected", respond: "answered" };
const approvalIn = ({ value }: Interrupt): HITLRequest | undefined =>
  Array.isArray(Object(value).actionRequests) ? (value as HITLRequest) : undefined;

/** An argument that was text stays text, and any other is written as JSON. */
function editedArguments({ args }: Action, drafts: Map<string, string>): Action["args"] {
  const edited = [...drafts].map(([name, text]) => {
    if (typeof args[name] === "string") return [name, text];
    try {
      return [name, JSON.parse(text)];
    } catch {
      throw new FumehoodError("invalid_input", `${name} is not valid JSON.`);
    }
  });
  return { ...args, ...Object.fromEntries(edited) };
}

function Approval({
  action,
  allowed,
  made,
  decide,
}: {
  action: Action;
  allowed: string[];
  made?: Decision;
  decide: Decide;
}): VNode {
  const [mode, setMode] = useState<"edit" | "reject">();
  const drafts = useMemo(() => new Map<string, string>(), [mode]);
  const [run, isBusy] = useAction();
  const { name, args } = action;
  const submit = async (values: Record<string, string>): Promise<void> =>
    decide(
      mode === "edit"
        ? { type: "edit", editedAction: { name, args: editedArguments(action, drafts) } }
        : { type: "reject", message: values.reason || undefined },
    );
  return (
    <form
      class="approval"
      aria-label={`Approval of ${plain(name)}`}
      onSubmit={submitting((values) => run(() => submit(values)))}
    >
      <h2>
        <Hand /> The agent asks to use <code>{plain(name)}</code>
        {made && <Badge tone="quiet">{PAST[made.type]}</Badge>}
      </h2>
      {mode === "edit" && !made ? (
        Object.entries(args).map(([field, value]) => (
          <div key={field} class="field">
            {plain(field)}
            <TextArea
              class="code"
              aria-label={plain(field)}
              text={asText(value)}
              onEdit={(text) => drafts.set(field, text)}
            />
          </div>
        ))
      ) : (
        <Arguments args={made?.type === "edit" ? made.editedAction.args : args} />
      )}
      {mode === "reject" && !made && <Field name="reason" label="Reason" hint="The agent reads it. It may be empty." />}
      {!made && mode && (
        <div key="confirm" class="actions">
          <Button
            label={mode === "edit" ? "Run as edited" : "Reject the call"}
            look={mode === "edit" ? "primary" : "danger"}
            disabled={isBusy}
          />
          <Button label="Back" onClick={() => setMode(undefined)} />
        </div>
      )}
      {!made && !mode && (
        <div key="choose" class="actions">
          {allowed.includes("approve") && (
            <Button label="Approve" icon={Check} look="primary" onClick={() => decide({ type: "approve" })} />
          )}
          {allowed.includes("edit") && <Button label="Edit" icon={Pencil} onClick={() => setMode("edit")} />}
          {allowed.includes("reject") && <Button label="Reject" icon={X} onClick={() => setMode("reject")} />}
        </div>
      )}
    </form>
  );
}

/** For an interrupt of an agent's own, which is no approval. */
function Question({
  value,
  isAnswered,
  answer,
}: {
  value: unknown;
  isAnswered: boolean;
  answer(text: string): Promise<void>;
}): VNode {
  const [run, isBusy] = useAction();
  return (
    <form class="approval" aria-label="Question" onSubmit={submitting(({ text = "" }) => run(() => answer(text)))}>
      <h2>
        <Hand /> The agent asks
      </h2>
      <Arguments args={{ question: value }} />
      <Field name="text" label="Answer" required />
      <div class="actions">
        <Button label="Answer" look="primary" disabled={isBusy || isAnswered} />
      </div>
    </form>
  );
}

/** The run goes on once all have an answer. Each carries its interrupt's id, so none can reach a later call. */
export function Approvals({
  interrupts,
  resume,
}: {
  interrupts: Interrupt[];
  resume(answers: Record<string, unknown>): Promise<unknown>;
}): VNode {
  const [given, setGiven] = useState<Record<string, unknown>>({});
  const keysOf = (interrupt: Interrupt): string[] =>
    (approvalIn(interrupt)?.actionRequests ?? [0]).map((_, index) => `${interrupt.id} ${index}`);

  async function give(key: string, answer: unknown): Promise<void> {
    const all = { ...given, [key]: answer };
    setGiven(all);
    if (!interrupts.flatMap(keysOf).every((one) => one in all)) return;
    const answers = interrupts.map((interrupt) => {
      const decisions = keysOf(interrupt).map((one) => all[one]);
      return [interrupt.id, approvalIn(interrupt) ? { decisions } : decisions[0]];
    });
    await resume(Object.fromEntries(answers)).catch((error) => {
      setGiven(given);
      throw error;
    });
  }

  function cards(interrupt: Interrupt): VNode[] {
    const approval = approvalIn(interrupt);
    return keysOf(interrupt).map((key, index) =>
      approval ? (
        <Approval
          key={key}
          action={approval.actionRequests[index] as Action}
          allowed={approval.reviewConfigs[index]?.allowedDecisions ?? []}
          made={given[key] as Decision | undefined}
          decide={(decision) => give(key, decision)}
        />
      ) : (
        <Question key={key} value={interrupt.value} isAnswered={key in given} answer={(text) => give(key, text)} />
      ),
    );
  }
  return <>{interrupts.flatMap(cards)}</>;
}
