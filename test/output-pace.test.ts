import { expect, test } from "vitest";
import { MIB } from "../gateway/protocol/bounds.js";
import { OutputPace } from "../gateway/sandboxes/output-pace.js";

test("a flood of output is held back only while another sandbox is being called, and a little never is", () => {
  const [pace, flooder, other] = [new OutputPace(), {}, {}];
  pace.noteCall(flooder);
  expect(pace.after(flooder, 100 * MIB)).toBeUndefined();
  pace.noteCall(other);
  pace.noteCall(flooder);
  expect([pace.after(flooder, 3 * MIB), pace.after(other, MIB)]).toEqual([expect.any(Promise), undefined]);
});
