import { defineWorkerModule, type ThreadPool } from "../../lib/thread-pool.ts";
import { fitLogistic } from "./logistic.ts";
import { fitSparseLogistic } from "./mcp.ts";
import { fitSvm } from "./svm.ts";
import { countWords } from "./word-counter.ts";

const linearWorker = defineWorkerModule(import.meta.filename, { countWords, fitSvm, fitLogistic, fitSparseLogistic });
export default linearWorker;

export type LinearThreadPool = ThreadPool<typeof linearWorker.tasks>;
