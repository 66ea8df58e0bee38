import * as z from "zod";

/** A row of the table from which dispatch, REST and the OpenAPI document all work. */
export interface Operation {
  summary: string;
  input: z.ZodObject;
  output: z.ZodType;
  /** It changes something, so that it is audited, and a call with a key goes into the journal. */
  changes?: true;
  /** It is left out of the audit trail, which would otherwise get an entry for each keystroke. */
  unaudited?: true;
  /** It acts on no one sandbox. All others act on the sandbox that the call names. */
  global?: true;
  admin?: true;
  /** Whether the caller sends bytes beside the input. */
  body?: "required" | "optional";
  /** Its answer is the bytes that it sends. */
  data?: true;
  /** Bytes flow both ways at once, so it has no REST route. */
  duplex?: true;
  /** For REST, where the defaults do not suit: GET unless it changes something, and the name as the path. */
  method?: "POST" | "DELETE";
  path?: string;
}

export const nothing = z.object({});
