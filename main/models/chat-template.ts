import type { GgufMetadata } from "node-llama-cpp";
import { UserError } from "../lib/errors.ts";

/** Early GGUF files of the paper's model have no template. */
const MISTRAL_TEMPLATE = "{{ bos_token }}[INST] {{ messages[0]['content'] }} [/INST]";
/** Mistral 7B and Mixtral have the `llama` architecture. */
const MISTRAL_ARCHITECTURE = /^(llama|mistral\d*)$/;
const MISTRAL_NAME = /mistral|mixtral|ministral/i;

/** Returns the Jinja source of a GGUF's chat template. Throws if it has none, unless its architecture and name are Mistral's. */
export function getChatTemplate({ general, tokenizer }: GgufMetadata, fileName: string): string {
  // The declared type overlooks files without a tokenizer, and those with named templates only.
  const template: unknown = (tokenizer as typeof tokenizer | undefined)?.chat_template;
  if (typeof template === "string" && template.trim() !== "") return template;
  if (MISTRAL_ARCHITECTURE.test(general.architecture) && MISTRAL_NAME.test(general.name ?? "")) return MISTRAL_TEMPLATE;
  throw new UserError(
    "invalid_input",
    `${fileName} has no chat template (tokenizer.chat_template), so its prompt format is unknown. ` +
      "It may be a base model. Choose the GGUF of an instruction model that includes its chat template.",
  );
}
