import { posix } from "node:path";
import type { SourceTable } from "../formats/source-table.ts";
import type { TableMapping } from "../import-options.ts";
import type { ImportQuestion } from "../import-question.ts";
import type { TableInterpreter } from "../parsing/table-interpreter.ts";
import { UnusedColumnSample } from "./column-sample.ts";
import type { ResolvedMapping } from "./infer-mapping.ts";
import { createRoleQuestion, type ImportContext, proposeRoles } from "./role-proposals.ts";

/** Returns a key that is equal for tables that are read alike. Tables with one header can differ by their values. */
export function getReviewKey({ header, inferredKind, columns }: TableMapping): string {
  return JSON.stringify([inferredKind, header, columns]);
}

/** Collects what must be asked about the tables that share a mapping. */
export class MappingReview {
  readonly resolvedMapping: ResolvedMapping;
  readonly #firstFile: string;
  readonly #sample: UnusedColumnSample;
  readonly #interpretersByFile = new Map<string, TableInterpreter>();

  constructor(firstFile: string, resolvedMapping: ResolvedMapping) {
    this.resolvedMapping = resolvedMapping;
    this.#firstFile = firstFile;
    this.#sample = new UnusedColumnSample(resolvedMapping.mapping, resolvedMapping.inferredMapping);
  }

  addChunk(table: SourceTable): void {
    this.#sample.addChunk(table);
  }

  addInterpreter(file: string, interpreter: TableInterpreter): void {
    this.#interpretersByFile.set(file, interpreter);
  }

  /** Call after the last table. Each column has at most one question, and all date columns share one. */
  listQuestions(context: ImportContext): ImportQuestion[] {
    const summary = this.#sample.summarize();
    const fileName = posix.basename(this.#firstFile);
    const proposals = proposeRoles({ ...this.resolvedMapping, ...summary, fileName }, context);
    const questions = new Map<string | undefined, ImportQuestion>();
    for (const proposal of proposals)
      questions.set(proposal.column.name, createRoleQuestion(this.#firstFile, proposal, context));
    for (const [file, interpreter] of this.#interpretersByFile) {
      for (const question of interpreter.listQuestions(file, summary.hasCompetingNotes))
        questions.getOrInsert(question.option === "dayOrigin" ? undefined : question.column, question);
    }
    return [...questions.values()];
  }

  /** Returns the mapping to offer for later files, or undefined if the user has not changed the inferred one. */
  getMappingToSave(): TableMapping | undefined {
    const { mapping, inferredMapping, userMapping } = this.resolvedMapping;
    if (mapping === inferredMapping) return undefined;
    const valueMeanings: TableMapping["valueMeanings"] = {};
    for (const { codedValues } of this.#interpretersByFile.values()) {
      for (const [column, meanings] of Object.entries(codedValues.getExplicitMeanings()))
        valueMeanings[column] = { ...valueMeanings[column], ...meanings };
    }
    const isFromAnswers = userMapping ? userMapping.isFromAnswers : true;
    // One delivery can have only lines, or only pieces, although its source exports both.
    return { ...mapping, valueMeanings, isFromAnswers, noteRows: isFromAnswers ? undefined : mapping.noteRows };
  }
}
