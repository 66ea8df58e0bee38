import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { FumehoodError } from "../../protocol/errors.js";
import { call } from "../api/call.js";
import { type Credentials, endedBecause, start } from "../api/session.js";
import { Button, submitting } from "../ui/button.js";
import { Field, Problem } from "../ui/parts.js";

export async function signIn(credentials: Credentials): Promise<void> {
  if (!/^[!-~]+$/.test(credentials.token)) {
    throw new FumehoodError("unauthorized", "That is no token: one starts with fh_ and has no spaces.");
  }
  start({ ...credentials, ...(await call("identity", {}, { as: credentials })) });
}

export function SignIn(): VNode {
  const [error, setError] = useState(() =>
    endedBecause.value ? new FumehoodError("unauthorized", endedBecause.value) : undefined,
  );
  const submit = submitting(({ token = "" }) =>
    signIn({ token: token.trim() }).catch((thrown) => setError(FumehoodError.from(thrown))),
  );
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <span class="logo" />
        <h1>Sign in to Fumehood</h1>
        <p class="muted">
          The gateway printed an admin token at its first start, and <code>fumehood token create</code> makes more.
        </p>
        <Field name="token" label="Token" type="password" placeholder="fh_…" required />
        <Problem error={error} />
        <Button label="Sign in" look="primary" />
        <small>The token is kept only in this tab.</small>
      </form>
    </main>
  );
}
