import {
  Activity,
  Boxes,
  Brain,
  Compass,
  KeyRound,
  Lock,
  LogOut,
  type LucideIcon,
  MessagesSquare,
  Moon,
  ScrollText,
  Sun,
  SunMoon,
  UserRoundCog,
} from "lucide-preact";
import type { FunctionComponent, VNode } from "preact";
import { useErrorBoundary, useLayoutEffect, useState } from "preact/hooks";
import { FumehoodError } from "../../protocol/errors.js";
import { end, isAdmin, isService, type Session } from "../api/session.js";
import { go, href, type Route, route } from "../route.js";
import { useStore } from "../store.js";
import { Button } from "../ui/button.js";
import { ask, Dialogs } from "../ui/dialog.js";
import { plain } from "../ui/format.js";
import { Empty, Problem } from "../ui/parts.js";
import { Toasts } from "../ui/toasts.js";
import { Audit } from "./audit.js";
import { Health } from "./health.js";
import { Memories } from "./memories.js";
import { Sandboxes } from "./sandboxes/list.js";
import { SandboxPage } from "./sandboxes/page.js";
import { Secrets } from "./secrets.js";
import { signIn } from "./sign-in.js";
import { Threads } from "./threads/list.js";
import { Tokens } from "./tokens.js";

interface Section {
  name: string;
  title: string;
  icon: LucideIcon;
  View: FunctionComponent<Route>;
  isForAdmins?: boolean;
}

const SECTIONS: Section[] = [
  {
    ...{ name: "sandboxes", title: "Sandboxes", icon: Boxes },
    View: (place) => (place.path[1] ? <SandboxPage key={place.path[1]} {...place} /> : <Sandboxes {...place} />),
  },
  { name: "threads", title: "Threads", icon: MessagesSquare, View: Threads },
  { name: "memories", title: "Memories", icon: Brain, View: Memories },
  { name: "audit", title: "Audit", icon: ScrollText, View: Audit },
  { name: "secrets", title: "Secrets", icon: Lock, View: Secrets },
  { name: "gateway", title: "Gateway", icon: Activity, View: Health, isForAdmins: true },
  { name: "tokens", title: "Tokens", icon: KeyRound, View: Tokens, isForAdmins: true },
];

const THEME_KEY = "fumehood.theme";
const THEMES = {
  system: { icon: SunMoon, next: "light" },
  light: { icon: Sun, next: "dark" },
  dark: { icon: Moon, next: "system" },
} as const;
document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "system";

function ThemeButton(): VNode {
  const { dataset } = document.documentElement;
  const [theme, setTheme] = useState(dataset.theme as keyof typeof THEMES);
  const { icon, next } = THEMES[theme] ?? THEMES.system;
  function change(): void {
    dataset.theme = next;
    localStorage.setItem(THEME_KEY, next);
    setTheme(next);
  }
  return <Button label={`Theme: ${theme}`} icon={icon} look="icon" onClick={change} />;
}

function askWhomToActFor({ token, actFor }: Session): void {
  ask({
    title: "Act for a user",
    text: "A service token may see and do all that one of its tenant's users can.",
    fields: [
      { name: "user", label: "User", defaultValue: actFor, hint: "Leave it empty to act as the tenant itself." },
    ],
    action: "Switch",
    run: ({ user }) => signIn({ token, actFor: user || undefined }).then(() => go(href([]))),
  });
}

/** Data that a view cannot draw costs only that view, until the reader goes elsewhere. */
function Guarded({ View, place }: { View: Section["View"]; place: Route }): VNode {
  const [thrown, reset] = useErrorBoundary();
  useLayoutEffect(reset, [place]);
  return thrown ? <Problem error={FumehoodError.from(thrown)} /> : <View {...place} />;
}

export function Shell({ session }: { session: Session }): VNode {
  const place = useStore(route);
  const sections = SECTIONS.filter(({ isForAdmins }) => !isForAdmins || isAdmin(session));
  const section = sections.find(({ name }) => name === (place.path[0] ?? "sandboxes"));
  return (
    <div class="shell">
      <header class="side">
        <a class="brand" href={href([])}>
          <span class="logo" />
          Fumehood
        </a>
        <nav aria-label="Sections">
          {sections.map(({ name, title, icon: Icon }) => (
            <a key={name} href={href([name])} aria-current={name === section?.name ? "page" : undefined}>
              <Icon />
              {title}
            </a>
          ))}
        </nav>
        <div class="account">
          <p>
            <strong>{isAdmin(session) ? "Admin" : plain(session.user ?? "Service")}</strong>
            <small>{isAdmin(session) ? location.host : session.tenant}</small>
          </p>
          {isService(session) && (
            <Button label="Act for a user" icon={UserRoundCog} look="icon" onClick={() => askWhomToActFor(session)} />
          )}
          <ThemeButton />
          <Button label="Sign out" icon={LogOut} look="icon" onClick={() => end()} />
        </div>
      </header>
      <main key={section?.name}>
        {section ? (
          <Guarded View={section.View} place={place} />
        ) : (
          <Empty icon={Compass} title="No such page">
            Choose a section from the menu.
          </Empty>
        )}
      </main>
      <Dialogs />
      <Toasts />
    </div>
  );
}
