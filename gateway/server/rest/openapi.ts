import * as z from "zod";
import { VERSION } from "../../package.js";
import { serializedError } from "../../protocol/schemas.js";
import { CANCEL, INPUT_LENGTH, jsonSchema, NDJSON, ROUTES, type Route, TRANSIENT } from "./routes.js";

const BYTES = { "application/octet-stream": {} };
const json = (schema: object): object => ({ "application/json": { schema } });
const text = (name: string, place: "path" | "header", description: string): object => ({
  name,
  in: place,
  description,
  required: place === "path",
  schema: { type: "string" },
});

function parametersOf({ name, operation, method, input }: Route): object[] {
  const takesKey = operation.changes && !operation.global;
  const inQuery = method !== "POST" || operation.body === "required" ? Object.entries(input.properties ?? {}) : [];
  return [
    !operation.global && text("sandbox", "path", "The sandbox's name or id."),
    ...inQuery.map(([name, schema]) => {
      const isNested = typeof schema === "object" && (schema.type === "array" || schema.type === "object");
      const required = input.required?.includes(name) ?? false;
      return { name, in: "query", required, ...(isNested ? { content: json(schema) } : { schema }) };
    }),
    !operation.admin && text("Fumehood-User", "header", "With a service token: the user to act for, percent-encoded."),
    takesKey &&
      text("Idempotency-Key", "header", "A repeat with the same key gets the first outcome, and does not run again."),
    takesKey && text(TRANSIENT, "header", "The key serves only for retries, so the outcome is not kept for long."),
    name === "exec" && text(CANCEL, "header", "On a repeat of a call with a key: kill the command."),
    operation.body &&
      text(INPUT_LENGTH, "header", "The body starts with this many bytes of JSON input, in place of the query."),
  ].filter((parameter) => typeof parameter === "object");
}

function describe(route: Route): object {
  const { name, operation, method, input } = route;
  const output = operation.data ? BYTES : json(jsonSchema(operation.output, "output"));
  const request = operation.body === "required" ? BYTES : { ...json(input), ...(operation.body && BYTES) };
  const description = name === "exec" ? EXEC_FORMS : undefined;
  return {
    operationId: name,
    summary: operation.summary,
    description,
    parameters: parametersOf(route),
    requestBody: method === "POST" ? { content: request } : undefined,
    responses: {
      200: { description: "Done.", content: name === "exec" ? { ...output, [NDJSON]: {} } : output },
      default: { $ref: "#/components/responses/Error" },
    },
  };
}

const EXEC_FORMS = `With the input in the query, the body is the command's stdin. With Accept: ${NDJSON} the answer is a \
line of { stream, text } for each piece of output, and then { result } or { error }. Skip blank lines.`;

export function openApiDocument(): object {
  const paths: Record<string, object> = {};
  for (const route of ROUTES)
    paths[route.path] = { ...paths[route.path], [route.method.toLowerCase()]: describe(route) };
  const failure = jsonSchema(z.object({ error: serializedError }), "output");
  return {
    openapi: "3.1.0",
    info: { title: "Fumehood", version: VERSION },
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Error: { description: "Why not, and what to do. A 429 has Retry-After.", content: json(failure) } },
    },
  };
}
