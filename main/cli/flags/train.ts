import { resolve } from "node:path";
import { Option } from "commander";
import { BUILT_IN_MODELS, isBuiltIn } from "../../classify/families.ts";
import { parseList, parseWholeNumber } from "./parsers.ts";

function collectClassifier(text: string, previous: string[] = []): string[] {
  return [...previous, isBuiltIn(text) ? text : resolve(text)];
}

export const createTrainFlags = () => [
  new Option("--classifier <model>", `${BUILT_IN_MODELS.join(", ")} or an encoder's folder; may be repeated`).argParser(
    collectClassifier,
  ),
  new Option("--inputs <names>", "among full, plain, riskfactor, timeline, merged, soft_vote and any_vote").argParser(
    parseList,
  ),
  new Option("--seeds <count>", "runs of an encoder on each input (default: 5)").argParser(parseWholeNumber),
  new Option("--epochs <count>", "an encoder's passes over the train split (default: 3)").argParser(parseWholeNumber),
  new Option("--max-length <tokens>", "an encoder's maximum input length (default: the model's limit)").argParser(
    parseWholeNumber,
  ),
  new Option("--learning-rate <rate>", "an encoder's peak learning rate (default: 5e-5)").argParser(Number),
  new Option("--batch-size <texts>", "an encoder's batch size (default: 8)").argParser(parseWholeNumber),
  new Option(
    "--warmup <fraction>",
    "the fraction of an encoder's steps over which the learning rate rises (default: 0)",
  ).argParser(Number),
  new Option("--patience <epochs>", "epochs without a better dev AUROC before early stopping (default: 2)").argParser(
    parseWholeNumber,
  ),
  new Option("--class-weights", "give each class half of an encoder's loss"),
  new Option("--device <device>", "where an encoder is trained (default: auto)").choices(["auto", "gpu", "cpu"]),
];

export const createZeroShotFlags = () => [
  new Option("--llm <file>", "the model to ask (default: the summarizer's)").argParser((text) => resolve(text)),
];
