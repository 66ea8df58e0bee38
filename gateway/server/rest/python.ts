import type { FastifyInstance } from "fastify";
import * as z from "zod";
import { callPythonMethod, PYTHON_METHODS } from "../../backend/python-files.js";
import { systemPrompt } from "../../backend/system-prompt.js";
import { list, parseInput, path, workdir } from "../../protocol/schemas.js";
import { dispatchAs } from "../dispatch-as.js";
import type { Gateway } from "../gateway.js";
import { addressOf } from "./answer.js";
import { readJson } from "./request.js";

const layout = z.object({ workdir, outside: list(path, 1000) });

/** The routes behind the Python package's backend, which so needs no file logic of its own. They are no public API. */
export function routePython(app: FastifyInstance, { tokens, calls }: Gateway): void {
  for (const method of PYTHON_METHODS) {
    app.post(`/v1/sandboxes/:sandbox/python/${method}`, async (request) => {
      const principal = await tokens.authenticate(request.headers.authorization);
      return callPythonMethod(dispatchAs(calls, principal, addressOf(request)), method, await readJson(request.raw));
    });
  }
  app.post("/v1/python/prompt", async (request) => {
    await tokens.authenticate(request.headers.authorization);
    const { workdir, outside } = parseInput(layout, await readJson(request.raw), "input for the prompt");
    return { prompt: systemPrompt(workdir, outside, []) };
  });
}
