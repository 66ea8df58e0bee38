import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";

/** The same checkpointer, of whatever class, with some of its methods replaced. */
export function overriding(saver: BaseCheckpointSaver, own: Partial<BaseCheckpointSaver>): BaseCheckpointSaver {
  return new Proxy(saver, {
    get(_, key) {
      const value = Reflect.get(Object.hasOwn(own, key) ? own : saver, key);
      return typeof value === "function" && key !== "constructor" ? value.bind(saver) : value;
    },
  });
}
