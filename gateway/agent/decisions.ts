import type { Interrupt } from "@langchain/langgraph";
import type { HITLRequest } from "langchain";
import * as z from "zod";
import { FumehoodError } from "../protocol/errors.js";
import { parseInput } from "../protocol/schemas.js";

const action = z.object({ name: z.string(), args: z.record(z.string(), z.unknown()) });
/** Clients that were written for Python's server spell it `edited_action`. */
const decision = z
  .object({
    type: z.string(),
    message: z.string().optional(),
    editedAction: action.optional(),
    edited_action: action.optional(),
  })
  .transform(({ edited_action, editedAction = edited_action, ...rest }) => ({ ...rest, editedAction }))
  .refine(({ type, editedAction }) => type !== "edit" || editedAction, "An edit needs editedAction: { name, args }")
  .refine(({ type, message }) => type !== "respond" || message !== undefined, "A response needs a message");

const invalid = (reason: string, hint?: string): FumehoodError => new FumehoodError("invalid_input", reason, { hint });

/**
 * Ties an answer to the interrupts that are waiting now, so that a run that is started again after a crash cannot
 * give it to a later one. A wrong answer is refused here, before LangGraph would record it.
 */
export function answersById(resume: unknown, waiting: Interrupt[]): Record<string, unknown> {
  const byId = new Map(waiting.map(({ id, value }) => [id as string, value]));
  const given = typeof resume === "object" && resume ? Object.entries(resume) : [];
  const isKeyed = given.length > 0 && given.every(([key]) => /^[0-9a-f]{32}$/.test(key));
  if (!isKeyed && byId.size !== 1) {
    const hint = byId.size === 0 ? "Send input instead." : "Resume with { [interrupt id]: answer }.";
    throw invalid(`The thread has ${byId.size} interrupts waiting.`, hint);
  }
  const answers = isKeyed ? given : [[waiting[0]?.id as string, resume] as const];
  return Object.fromEntries(
    answers.map(([id, answer]) => {
      if (!byId.has(id)) throw invalid(`The interrupt ${id} is not waiting.`, "It may have been answered already.");
      return [id, checked(answer, byId.get(id))];
    }),
  );
}

function checked(answer: unknown, asked: Partial<HITLRequest> | undefined): unknown {
  const reviews = asked?.reviewConfigs;
  if (!reviews) return answer;
  const { decisions } = parseInput(z.object({ decisions: z.array(decision).length(reviews.length) }), answer, "answer");
  for (const [index, { actionName, allowedDecisions }] of reviews.entries()) {
    if (allowedDecisions.some((type) => type === decisions[index]?.type)) continue;
    throw invalid(`That is no decision for ${actionName}.`, `Choose ${allowedDecisions.join(" or ")}.`);
  }
  return { decisions };
}
