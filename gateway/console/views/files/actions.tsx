import { Download, FilePlus, Pencil, RefreshCw, Trash2, Upload } from "lucide-preact";
import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { MIB } from "../../../protocol/bounds.js";
import { FumehoodError } from "../../../protocol/errors.js";
import { call, readFile } from "../../api/call.js";
import { go } from "../../route.js";
import { Button, useAction } from "../../ui/button.js";
import { ask } from "../../ui/dialog.js";
import { download } from "../../ui/download.js";
import { plain, plural } from "../../ui/format.js";
import { refresh } from "../../ui/load.js";
import { toast } from "../../ui/toasts.js";
import { baseOf, childOf, linkTo, type Place, parentOf } from "./place.js";

export const MAX_EDITED_BYTES = MIB;

function exists({ sandbox, path }: Place): Promise<boolean> {
  return call("files.stat", { path }, { sandbox }).then(
    () => true,
    (error) => (FumehoodError.isInstance(error, "file_not_found") ? false : Promise.reject(error)),
  );
}

export function askToRemove({ sandbox, path }: Place, isFolder: boolean): void {
  ask({
    title: `Delete ${baseOf(path)}?`,
    text: isFolder ? "The folder goes, with all that it holds." : "Only a snapshot could bring it back.",
    action: "Delete",
    isDangerous: true,
    run: () => call("files.remove", { path }, { sandbox }).then(() => go(linkTo(parentOf(path)), "replaceState")),
  });
}

function askForNewFile({ sandbox, path: folder }: Place): void {
  ask({
    title: "New file",
    fields: [{ name: "name", label: "Name", required: true, hint: "Folders in the name are made too." }],
    action: "Create",
    async run({ name = "" }) {
      const path = childOf(folder, name);
      if (await exists({ sandbox, path })) {
        throw new FumehoodError("invalid_input", `'${path}' exists already.`, { hint: "Choose another name." });
      }
      await call("files.write", { path }, { sandbox, body: "" });
      go(linkTo(path, { edit: "1" }));
    },
  });
}

async function upload({ sandbox, path }: Place, files: File[]): Promise<void> {
  async function send(): Promise<void> {
    for (const file of files) await call("files.write", { path: childOf(path, file.name) }, { sandbox, body: file });
    toast(`Uploaded ${plural(files.length, "file")}.`);
  }
  const taken: string[] = [];
  for (const { name } of files) if (await exists({ sandbox, path: childOf(path, name) })) taken.push(name);
  if (taken.length === 0) return send();
  const title = `Replace ${plural(taken.length, "file")}?`;
  ask({ title, text: plain(taken.join(", ")), action: "Replace", isDangerous: true, run: send });
}

export function FolderActions(place: Place): VNode {
  const picker = useRef<HTMLInputElement>(null);
  const [run, isBusy] = useAction();
  function onChange({ currentTarget }: { currentTarget: HTMLInputElement }): void {
    void run(() => upload(place, Array.from(currentTarget.files ?? [])));
    // Or choosing the same file again would be no change.
    currentTarget.value = "";
  }
  return (
    <div class="actions">
      <input ref={picker} type="file" multiple hidden onChange={onChange} />
      <Button label="New file" icon={FilePlus} onClick={() => askForNewFile(place)} />
      <Button
        label={isBusy ? "Uploading…" : "Upload"}
        icon={Upload}
        disabled={isBusy}
        onClick={() => picker.current?.click()}
      />
      <Button label="Refresh" icon={RefreshCw} look="icon" onClick={refresh} />
    </div>
  );
}

export function FileActions({ size, ...place }: Place & { size: number }): VNode {
  const { sandbox, path } = place;
  const save = async (): Promise<void> => download(baseOf(path), [await readFile({ path }, { sandbox })]);
  return (
    <div class="actions">
      {size <= MAX_EDITED_BYTES && (
        <Button label="Edit" icon={Pencil} onClick={() => go(linkTo(path, { edit: "1" }))} />
      )}
      <Button label="Download" icon={Download} onClick={save} />
      <Button label="Delete" icon={Trash2} look="icon" onClick={() => askToRemove(place, false)} />
      <Button label="Refresh" icon={RefreshCw} look="icon" onClick={refresh} />
    </div>
  );
}
