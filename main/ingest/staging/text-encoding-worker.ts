// The entry point of TextPreparationThread.
import { parentPort, workerData } from "node:worker_threads";
import { packBatch, prepareText } from "./text-encoding.ts";

const port = parentPort!;
const usesTextFile = workerData as boolean;

port.on("message", (texts: string[]) => {
  const batch = packBatch(texts.map((text) => prepareText(text, usesTextFile)));
  port.postMessage(batch, [batch.bytes.buffer]);
});
