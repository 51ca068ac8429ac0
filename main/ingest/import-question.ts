import { UserError } from "../lib/errors.ts";
import { formatList } from "../lib/format.ts";
import { defineSetting } from "../storage/setting-repository.ts";
import { NO_ID_PREFIX, SITE_PLACEHOLDER } from "./import-options.ts";
import { pendingQuestionSerializer } from "./ingest-serializers.ts";
import type { ImportField } from "./mapping/fields.ts";
import { ANY_OTHER_VALUE, isCodedField, listFieldMeanings } from "./mapping/value-meanings.ts";

/** A decision that an import needs from the user, with a table of the affected rows or values. */
export interface ImportQuestion {
  /** The import option that answers it. */
  option:
    | "missingRowPolicy"
    | "leadingZeros"
    | "columnRole"
    | "codeMeaning"
    | "dayOrigin"
    | "truncatedNotes"
    | "idConflicts"
    | "idPrefix"
    | "noteRows";
  text: string;
  header: string[];
  /** The first `MAX_STORED_ROW_COUNT` affected rows. For "codeMeaning", each starts with a value. */
  rows: string[][];
  totalRowCount: number;
  /** The column that it is about, and that column's current field. */
  column?: string;
  field?: ImportField;
  /** The plausible answers, best first: fields, code list IDs, ID prefixes, or a width. */
  choices?: string[];
}

const MAX_MESSAGE_ROW_COUNT = 10;
const MAX_MESSAGE_CELL_LENGTH = 80;
const MAX_STORED_ROW_COUNT = 200;

export function createQuestion(question: Omit<ImportQuestion, "totalRowCount">): ImportQuestion {
  return { ...question, rows: question.rows.slice(0, MAX_STORED_ROW_COUNT), totalRowCount: question.rows.length };
}

/** Quotes the argument if a shell would split or expand it. */
function formatFlag(flag: string, argument: string): string {
  return /^[\w=:,.-]+$/.test(argument) ? `${flag} ${argument}` : `${flag} "${argument}"`;
}

function formatCodeRemediation({ column, field, rows, choices = [] }: ImportQuestion): string {
  const meanings = field && isCodedField(field) ? listFieldMeanings(field) : [];
  const exampleFlag = formatFlag("--code-meaning", `${column}:${rows[0]?.[0]}=MEANING`);
  const listFlags = choices.map((listId) => formatFlag("--code-list", `${column}=${listId}`));
  return (
    `Give each value's meaning (${exampleFlag}), which is ${formatList(meanings, "disjunction")}. ` +
    `Commas separate several values, and ${ANY_OTHER_VALUE} stands for the rest.` +
    (listFlags.length > 0 ? ` Or name the column's code list (${listFlags.join(" or ")}).` : "")
  );
}

/** Returns the sentences that name the flags which answer `question`. */
function formatRemediation(question: ImportQuestion): string {
  const { option, column, choices = [] } = question;
  const formatRoleFlag = (role: string) => formatFlag("--column-role", `${column}=${role}`);
  switch (option) {
    case "missingRowPolicy":
      return "Delete the missing rows from the study (--replace), or keep them (--keep).";
    case "leadingZeros":
      return "Treat them as the same ID (--leading-zeros same), or as different IDs (--leading-zeros different).";
    case "columnRole":
      return `Use the column (${choices.map(formatRoleFlag).join(" or ")}), or leave it out (${formatRoleFlag("unused")}).`;
    case "codeMeaning":
      return formatCodeRemediation(question);
    case "dayOrigin":
      return "Give the year that the numbers count from (--day-origin 1900, 1960, 1970 or 1840).";
    case "truncatedNotes":
      return "Export the notes again in full. Or reject these notes (--truncated-notes reject), or import them as they are (--truncated-notes keep).";
    case "noteRows":
      return `Look at these rows in the file. If they end in mid-text, give the width (--note-width ${choices[0]}). If each is a whole line, say so (--note-rows lines).`;
    case "idPrefix": {
      const flags = choices.flatMap((prefix) => (prefix === NO_ID_PREFIX ? [] : formatFlag("--id-prefix", prefix)));
      return `Give their site's prefix (${flags.join(" or ")}), or a new one for a new site. If their site was imported without a prefix, say so (--id-prefix none).`;
    }
    case "idConflicts":
      return (
        (choices.includes(SITE_PLACEHOLDER)
          ? `If the sites number their records separately, prefix each ID with its row's site (${formatFlag("--id-prefix", SITE_PLACEHOLDER)}).`
          : "If they are from different sites, import each site's files separately, with a prefix for their IDs (--id-prefix North).") +
        " If the sites share their patient IDs, say so too (--shared-patient-ids). Otherwise accept the rows as they are (--id-conflicts accept)."
      );
  }
}

/** Returns the question as lines for a terminal. */
export function formatQuestion(question: ImportQuestion): string[] {
  const { text, rows, totalRowCount } = question;
  const formatCells = (cells: string[]) => cells.flatMap((cell) => cell.slice(0, MAX_MESSAGE_CELL_LENGTH) || []);
  const lines = rows.slice(0, MAX_MESSAGE_ROW_COUNT).map((cells) => `  ${formatCells(cells).join(" · ")}`);
  const omittedCount = totalRowCount - lines.length;
  if (omittedCount > 0) lines.push(`  and ${omittedCount.toLocaleString("en-US")} more`);
  return [text, ...lines, formatRemediation(question)];
}

/** Stops an import until the user has answered the questions. Its message has all of them. */
export class AmbiguousImportError extends UserError {
  /** The first question. */
  readonly question: ImportQuestion;

  constructor(question: ImportQuestion, ...otherQuestions: ImportQuestion[]) {
    const paragraphs = [question, ...otherQuestions].map((listedQuestion) => formatQuestion(listedQuestion).join("\n"));
    super("needs_decision", `${paragraphs.join("\n\n")} Nothing was imported.`);
    this.question = question;
  }
}

/** The question that stopped the last import, for the window to show. */
export const pendingQuestionSetting = defineSetting("question", pendingQuestionSerializer);
