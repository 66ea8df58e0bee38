import { render, type VNode } from "preact";
import { session } from "./api/session.js";
import { useStore } from "./store.js";
import { Shell } from "./views/shell.js";
import { SignIn } from "./views/sign-in.js";

/** The key drops all that one user's views held when another takes their place. */
function Console(): VNode {
  const current = useStore(session);
  return current ? <Shell key={`${current.token} ${current.user}`} session={current} /> : <SignIn />;
}

render(<Console />, document.body.appendChild(document.createElement("div")));
