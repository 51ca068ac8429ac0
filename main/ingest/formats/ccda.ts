import { XMLParser, XMLValidator } from "fast-xml-parser";
import { RecordRejectedError, toRejection } from "../import-issue.ts";
import { IMPORT_LIMITS } from "../limits.ts";
import { isIcdSystem } from "../parsing/diagnosis-codes.ts";
import { readWholeFile, type SourceFile } from "../sources/source-files.ts";
import { extractAttachmentText } from "./documents.ts";
import type { SourceTable, TableReadOptions } from "./source-table.ts";
import { decodeMarkup } from "./text.ts";

interface XmlElement {
  name: string;
  attributes: Record<string, string | undefined>;
  children: XmlNode[];
}
type XmlNode = XmlElement | string;

const DISCHARGE_SUMMARY_LOINC_CODES = ["18842-5", "11490-0", "34105-7", "28655-9", "34106-5", "29761-4"];
const DIAGNOSIS_SECTION_LOINC_CODES = ["11535-2", "78375-3"];
const BLOCK_ELEMENTS = new Set(["paragraph", "item", "tr", "br", "caption", "list", "table"]);

const parser = new XMLParser({
  preserveOrder: true,
  ignoreAttributes: false,
  attributeNamePrefix: "",
  removeNSPrefix: true,
  parseTagValue: false,
  trimValues: false,
  htmlEntities: true,
  maxNestedTags: IMPORT_LIMITS.maxXmlDepth,
});

/** Converts the parser's output, in which a node has its name as one key and its attributes under ":@". */
function toXmlNodes(parsedNodes: Record<string, unknown>[]): XmlNode[] {
  return parsedNodes.map(({ ":@": attributes = {}, ...node }) => {
    const [name, content] = Object.entries(node)[0]!;
    if (name === "#text") return String(content);
    return {
      name,
      attributes: attributes as XmlElement["attributes"],
      children: toXmlNodes(content as typeof parsedNodes),
    };
  });
}

/** Returns an unnamed element that contains the document's root. */
function parseXml(xml: string): XmlElement {
  if (xml.includes("<!ENTITY"))
    throw new RecordRejectedError("unreadable file", "The XML defines entities of its own, which C-CDA never does.");
  if (XMLValidator.validate(xml.trimStart()) !== true)
    throw new RecordRejectedError("unreadable file", "The XML is not well formed; it may be cut short.");
  try {
    return { name: "", attributes: {}, children: toXmlNodes(parser.parse(xml) as Record<string, unknown>[]) };
  } catch {
    throw new RecordRejectedError(
      "too long",
      `The XML is nested over the limit of ${IMPORT_LIMITS.maxXmlDepth} levels.`,
    );
  }
}

function listChildElements(parent: XmlElement | undefined): XmlElement[] {
  return parent?.children.filter((child) => typeof child !== "string") ?? [];
}

function listDescendants(parent: XmlElement | undefined): XmlElement[] {
  return listChildElements(parent).flatMap((child) => [child, ...listDescendants(child)]);
}

/** Follows `path`, such as "patient/birthTime", through the first child with each name. */
function findElement(parent: XmlElement | undefined, path: string): XmlElement | undefined {
  return path
    .split("/")
    .reduce((element, name) => listChildElements(element).find((child) => child.name === name), parent);
}

function getAttribute(parent: XmlElement | undefined, path: string, name: string): string | undefined {
  return findElement(parent, path)?.attributes[name];
}

function getLoincCode(element: XmlElement): string {
  return getAttribute(element, "code", "code") ?? "";
}

function getId(parent: XmlElement | undefined): string | undefined {
  // An ID with a nullFlavor has only its issuer's root, which every patient shares.
  const id = listChildElements(parent).find(({ name, attributes }) => name === "id" && !attributes.nullFlavor);
  return id?.attributes.extension ?? id?.attributes.root;
}

/** Renders a narrative block as plain text, without content that is marked as deleted. */
function renderNarrative(node: XmlNode = ""): string {
  if (typeof node === "string") return node.replaceAll(/\s+/g, " ");
  if (node.attributes.revised === "delete") return "";
  if (node.name === "tr") {
    const cells = listChildElements(node).map((cell) => renderNarrative(cell).replaceAll(/\s+/g, " ").trim());
    return `\n${cells.join(" | ")}\n`;
  }
  const text = node.children.map((child) => renderNarrative(child)).join("");
  return BLOCK_ELEMENTS.has(node.name) ? `\n${text}\n` : text;
}

function renderSection(section: XmlElement): string {
  return `${renderNarrative(findElement(section, "title"))}\n${renderNarrative(findElement(section, "text"))}`
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean)
    .join("\n");
}

async function extractNoteText(document: XmlElement, sections: XmlElement[]): Promise<string> {
  const nonXmlBody = findElement(document, "component/nonXMLBody/text");
  if (!nonXmlBody) return sections.map(renderSection).filter(Boolean).join("\n\n");
  const { compression, representation, mediaType } = nonXmlBody.attributes;
  const content = renderNarrative(nonXmlBody);
  if (!content.trim())
    throw new RecordRejectedError(
      "no text",
      "The document's body is only a reference to another file, and has no text.",
    );
  if (compression)
    throw new RecordRejectedError("no text", "The document's body is compressed. Ask for it uncompressed.");
  if (representation === "B64") return extractAttachmentText(content, mediaType);
  return nonXmlBody.children.filter((child) => typeof child === "string").join("");
}

/** Yields one row: the note, with the patient and the encounter from the document's header. */
export async function* readCcdaTables(source: SourceFile, { encoding }: TableReadOptions): AsyncGenerator<SourceTable> {
  const document = findElement(parseXml(decodeMarkup(await readWholeFile(source), encoding)), "ClinicalDocument");
  if (!document) throw new RecordRejectedError("unsupported file", "The XML is not a C-CDA document.");
  const sections = listDescendants(findElement(document, "component")).filter(({ name }) => name === "section");
  const patientRole = findElement(document, "recordTarget/patientRole");
  const encounter = findElement(document, "componentOf/encompassingEncounter");
  const isDischargeSummary = DISCHARGE_SUMMARY_LOINC_CODES.includes(getLoincCode(document));
  const icdCodes = sections
    .filter((section) => DIAGNOSIS_SECTION_LOINC_CODES.includes(getLoincCode(section)))
    .flatMap(listDescendants)
    .flatMap(({ attributes: { codeSystem, code } }) => (isIcdSystem(codeSystem) ? [code] : []));

  const text = await extractNoteText(document, sections).catch(toRejection);
  const isRejected = text instanceof RecordRejectedError;
  const cellsByColumn = {
    note_id: source.noteId,
    patient_id: getId(patientRole),
    encounter_id: getId(encounter),
    note_type: isDischargeSummary ? "Discharge summary" : getAttribute(document, "code", "displayName"),
    document_time: getAttribute(document, "effectiveTime", "value"),
    encounter_class: isDischargeSummary ? "IMP" : (getAttribute(encounter, "code", "code") ?? "AMB"),
    admit_time: getAttribute(encounter, "effectiveTime/low", "value"),
    discharge_time: getAttribute(encounter, "effectiveTime/high", "value"),
    discharge_disposition: getAttribute(encounter, "dischargeDispositionCode", "code"),
    birth_date: getAttribute(patientRole, "patient/birthTime", "value")?.match(/^\d{8}/)?.[0],
    sex: getAttribute(patientRole, "patient/administrativeGenderCode", "code"),
    race: getAttribute(patientRole, "patient/raceCode", "displayName"),
    icd: icdCodes.join(" "),
    text: isRejected ? "" : text,
  };
  const cells = Object.values(cellsByColumn).map((cell) => cell ?? "");
  yield {
    file: source.name,
    format: "C-CDA",
    header: Object.keys(cellsByColumn),
    rows: [{ rowNumber: null, cells, rejection: isRejected ? text : undefined }],
  };
}
