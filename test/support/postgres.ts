import { execFileSync } from "node:child_process";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { canInstall, install, isInstalled } from "../../scripts/apt.js";

const DEBIAN = "/usr/lib/postgresql";
const NOBODY = 65_534;

/** The folder of the server's programs, "" if they are on the path, or undefined if there are none. */
function findPostgres() {
  if (isInstalled("pg_ctl")) return "";
  const version = existsSync(DEBIAN) && readdirSync(DEBIAN).find((one) => existsSync(`${DEBIAN}/${one}/bin/pg_ctl`));
  return version ? `${DEBIAN}/${version}/bin` : undefined;
}

/** A real server, reached only through a socket in its own folder. */
export function startPostgres() {
  if (findPostgres() === undefined && !canInstall) throw new Error("These tests need PostgreSQL's pg_ctl on the path.");
  if (findPostgres() === undefined) install("pg_ctl", "postgresql");
  const folder = mkdtempSync(join(tmpdir(), "fumehood-pg-"));
  // It refuses to run as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) chownSync(folder, NOBODY, NOBODY);
  const run = (program, ...args) => execFileSync(join(findPostgres(), program), args, { ...user, cwd: folder });
  const control = (...action) => run("pg_ctl", ...action, "-D", "data", "-l", "log", "-o", `-k ${folder} -h ''`);
  run("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync");
  control("start");
  return {
    folder,
    control,
    stop() {
      // A clean stop would first flush every test's database, which can outlast pg_ctl's patience.
      control("stop", "--mode=immediate");
      rmSync(folder, { recursive: true });
    },
  };
}

export const urlOf = (folder: string, database: string) => `postgres://test@localhost/${database}?host=${folder}`;

export function psql(url: string, sql: string, schema = "public") {
  const env = { ...process.env, PGOPTIONS: `-c search_path=${schema}` };
  return execFileSync(join(findPostgres(), "psql"), [url, "-XAtqc", sql], { env, encoding: "utf8", stdio: "pipe" });
}

/** For vitest. */
export default function setup(project) {
  const { folder, stop } = startPostgres();
  project.provide("postgres", folder);
  return stop;
}
