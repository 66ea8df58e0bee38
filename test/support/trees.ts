import * as fc from "fast-check";
import { expect } from "vitest";

/** Written apart from the product's own walk. It opens what is closed, and closes it again. */
const DESCRIBE = `
import hashlib, os, stat
firsts = {}
def visit(folder):
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        if name == ".fumehood": continue
        s = os.lstat(path)
        if stat.S_ISLNK(s.st_mode): print(repr(path), "->", os.readlink(path)); continue
        closed = s.st_mode & 0o500 != 0o500 and (stat.S_ISDIR(s.st_mode) or not s.st_mode & 0o400)
        if closed: os.chmod(path, 0o700)
        if stat.S_ISDIR(s.st_mode): print(repr(path), oct(s.st_mode)); visit(path)
        else:
            digest = hashlib.sha1(open(path, "rb").read()).hexdigest()
            print(repr(path), oct(s.st_mode), s.st_mtime_ns // 10**6, digest, firsts.setdefault((s.st_dev, s.st_ino), path))
        if closed: os.chmod(path, s.st_mode)
visit("/workspace"); visit("/home/sandbox")
`;

/** All that a snapshot must keep. */
export async function describeTree(box) {
  const { stdout, stderr } = await box.exec("python -IS -", { stdin: DESCRIBE });
  expect(stderr).toBe("");
  return stdout;
}

// Few names, so that changes meet. "a.b" and "a b" sort between "a" and "a/b".
const name = fc.constantFrom("a", "b", "a.b", "'a b'", "é");
const path = fc
  .tuple(fc.constantFrom("./", "./", "./", "~/"), fc.array(name, { minLength: 1, maxLength: 3 }))
  .map(([root, names]) => root + names.join("/"));
const text = fc.constantFrom("''", "one", "two", "three");
const mode = fc.constantFrom("0", "200", "444", "555", "600", "755");
const put = (to) => `mkdir -p "$(dirname ${to})"`;

/** Shell commands. Those that cannot work on the tree as it is just fail. */
export const mutations = fc.array(
  fc.oneof(
    { weight: 3, arbitrary: fc.tuple(path, text).map(([to, what]) => `${put(to)}; printf ${what} > ${to}`) },
    fc
      .tuple(path, text)
      .map(([to, what]) => `touch -r ${to} /tmp/t && printf ${what} 1<> ${to} && touch -r /tmp/t ${to}`),
    path.map((to) => `mkdir -p ${to}`),
    path.map((to) => `chmod -R u+rwx ${to}; rm -r ${to}`),
    path.map((to) => `mkdir -p ${to} && for n in {1..300}; do echo $n > ${to}/$n; done`),
    path.map((to) => `rm ${to}/*[1-7]`),
    fc.tuple(path, mode).map(([to, bits]) => `chmod ${bits} ${to}`),
    fc.tuple(path, path).map(([from, to]) => `mv -T ${from} ${to}`),
    fc
      .tuple(path, path)
      .map(([from, to]) => `${put(from)}; touch ${from}; ${put(to)}; test ! -L ${from} && ln -fT ${from} ${to}`),
    fc.tuple(name, path).map(([target, to]) => `ln -sfT ${target} ${to}`),
  ),
  { minLength: 1, maxLength: 12 },
);

export const scriptOf = (commands: string[]) => commands.join("\n");
