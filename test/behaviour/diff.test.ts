import { writeFileSync } from "node:fs";
import { expect } from "vitest";
import { folderWith, sh, test } from "../support/fixtures.js";

const DESCRIBE = "find . -type f -printf '%p %m ' -exec sha1sum {} \\; -o -type l -printf '%p %l\\n' | sort";

test("the diff since the push is a patch that git applies, to the same effect as a pull", async ({ box }) => {
  const lines = Array.from({ length: 5000 }, (_, n) => `${n}\n`).join("");
  const files = {
    crlf: "\ufeffé\r\nb\r\n",
    gone: "x\n",
    'a "b\tc': "no newline",
    script: "",
    same: "",
    lines,
    ".gitignore": "*.log",
  };
  const [folder, patched] = [folderWith(files), folderWith(files)];
  await box.push(folder);
  expect(await box.diff()).toMatchObject({ patch: "", files: [] });
  await box.exec(`sed -i s/b/c/ crlf; rm gone; echo -n ' still' >> a*; chmod +x script; sed -i 's/$/!/' lines
    mkdir new; echo é > 'new/é f'; touch empty; ln -s same link; echo x > a.log`);

  const diff = await box.diff();
  expect(diff.files.map(({ change, path }) => `${change} ${path}`)).toEqual([
    ...['modified a "b\tc', "modified crlf", "added empty", "removed gone", "modified lines", "added link"],
    ...["added new/é f", "modified script"],
  ]);
  const patch = `${folderWith({ patch: diff.patch })}/patch`;
  sh(patched, `git apply ${patch}`);
  await box.pull(folder);
  expect([sh(patched, DESCRIBE), (await box.diff()).patch]).toEqual([sh(folder, DESCRIBE), ""]);
});

test("it names binary and huge files without their lines, lists conflicts, and needs a push or a folder", async ({
  box,
}) => {
  await expect(box.diff()).rejects.toThrow("diff({ folder })");
  const folder = folderWith({ both: "a" });
  await box.push(folder);
  writeFileSync(`${folder}/both`, "host");
  await box.exec("echo box > both; printf '\\0' > binary; seq 1000000 > huge; echo hi > small");
  await box.pull(folderWith());
  const { patch, conflicts } = await box.diff();
  expect([patch.match(/^(Binary|\+[^+]).*/gm), conflicts]).toEqual([
    ["Binary files /dev/null and b/binary differ", "Binary files /dev/null and b/huge differ", "+hi"],
    ["both"],
  ]);
});
