// Generates stays with known labels, and exports them in the layout of each supported source system.
import { formatEpochDay } from "../../main/lib/calendar.ts";
import type { SeededRandom } from "../../main/lib/random.ts";
import type { FileTree } from "../support/temp-files.ts";

export interface GroundTruthStay {
  id: string;
  patientId: string;
  /** An epoch day. */
  startDay: number;
  /** An epoch day; null if the patient is still admitted. */
  endDay: number | null;
  disposition: "home" | "died" | "transfer" | "leave";
}

type EncounterClass = "inpatient" | "emergency" | "outpatient" | "deleted";

/** A row of an extract: a stay, one unit's part of a stay, or an encounter that is not an inpatient stay. */
interface EncounterRow extends GroundTruthStay {
  encounterClass: EncounterClass;
}

const FIRST_DAY = 18_700;

function sampleDaysToNextAdmission(disposition: GroundTruthStay["disposition"], random: SeededRandom): number {
  if (disposition === "transfer") return random.nextInteger(0, 1);
  return disposition === "leave" ? random.nextInteger(1, 6) : random.pick([1, 9, 30, 31, 70]);
}

/** `expectedOutcomes` holds each stay's label or exclusion reason, which are known by construction. */
export function generateGroundTruth(random: SeededRandom) {
  const stays: GroundTruthStay[] = [];
  const expectedOutcomes: Record<string, number | string> = {};
  for (let patientNumber = 1; patientNumber <= 12; patientNumber++) {
    let startDay = FIRST_DAY + random.nextInteger(0, 60);
    for (let remainingCount = random.nextInteger(0, 3); remainingCount >= 0; remainingCount--) {
      const id = String(7000 + stays.length);
      const isLastStay = remainingCount === 0;
      const disposition = random.pick<GroundTruthStay["disposition"]>(
        isLastStay ? ["home", "home", "died"] : ["home", "home", "transfer", "leave"],
      );
      const isOpen = isLastStay && disposition === "home" && random.nextBoolean(0.2);
      const endDay = isOpen ? null : startDay + random.nextInteger(2, 20);
      const gapDays = sampleDaysToNextAdmission(disposition, random);
      stays.push({ id, patientId: `00${100 + patientNumber}`, startDay, endDay, disposition });
      expectedOutcomes[id] = {
        home: isOpen ? "still_admitted" : Number(!isLastStay && gapDays <= 30),
        died: "died_in_hospital",
        transfer: "transfer",
        leave: "transfer",
      }[disposition];
      if (endDay !== null) startDay = endDay + gapDays;
    }
  }
  // This stay puts the end of the data long after every other discharge.
  stays.push({
    id: "7999",
    patientId: "00999",
    startDay: FIRST_DAY + 700,
    endDay: FIRST_DAY + 705,
    disposition: "home",
  });
  expectedOutcomes["7999"] = "short_follow_up";
  return { stays, expectedOutcomes };
}

interface LayoutFeatures {
  /** The classes of encounter that the layout can distinguish from an inpatient stay. */
  otherClasses: EncounterClass[];
  /** Whether a stay can have one row for each unit. */
  hasUnitRows?: boolean;
}

/** Returns the stays' rows in random order, with duplicate rows and with encounters that are not stays. */
function generateEncounterRows(
  stays: GroundTruthStay[],
  random: SeededRandom,
  { otherClasses, hasUnitRows }: LayoutFeatures,
): EncounterRow[] {
  const allRows = stays.flatMap((stay) => {
    const row: EncounterRow = { ...stay, encounterClass: "inpatient" };
    const rows: EncounterRow[] =
      hasUnitRows && random.nextBoolean(0.3)
        ? [
            { ...row, endDay: stay.startDay + 1, disposition: "transfer" },
            { ...row, startDay: stay.startDay + 1 },
          ]
        : [row];
    if (random.nextBoolean(0.15)) rows.push(rows[0]!);
    const day = (stay.endDay ?? stay.startDay) + random.nextInteger(1, 20);
    if (otherClasses.length > 0 && random.nextBoolean(0.5)) {
      const encounterClass = random.pick(otherClasses);
      rows.push({ ...stay, id: `8${stay.id}`, startDay: day, endDay: day, disposition: "home", encounterClass });
    }
    return rows;
  });
  return random.toShuffled(allRows);
}

const formatUsTimestamp = (day: number) => formatEpochDay(day).replace(/(\d+)-0?(\d+)-0?(\d+)/, "$2/$3/$1 9:50:00 AM");
const formatEuropeanDate = (day: number) => formatEpochDay(day).split("-").reverse().join(".");
const formatEndDay = (endDay: number | null, format: (day: number) => string, openStayValue = "") =>
  endDay === null ? openStayValue : format(endDay);
const getNoteText = ({ id }: GroundTruthStay) => `Summary of stay ${id}.\nMood improved.`;
const toNdjson = (resources: object[]) => resources.map((resource) => JSON.stringify(resource)).join("\n");

const DISPOSITION_TEXTS = {
  home: "Home",
  died: "Expired",
  transfer: "Transferred to psychiatric hospital",
  leave: "Leave of absence",
};
const AMBULATORY_CLASSES: EncounterClass[] = ["emergency", "outpatient"];
const NON_STAY_CLASSES: EncounterClass[] = [...AMBULATORY_CLASSES, "deleted"];

function buildNotesTable(stays: GroundTruthStay[]) {
  return stays.map((stay) => ({
    note_id: `n${stay.id}`,
    patient_id: stay.patientId,
    encounter_id: stay.id,
    text: getNoteText(stay),
  }));
}

/** Puts some stays under a second patient id. `mergers` holds the pairs of retired and surviving ids. */
function generatePatientAliases(stays: GroundTruthStay[], random: SeededRandom) {
  const aliasedStays = stays.filter(() => random.nextBoolean(0.2));
  const aliasedStayIds = new Set(aliasedStays.map(({ id }) => id));
  const aliasedPatientIds = new Set(aliasedStays.map(({ patientId }) => patientId));
  return {
    getPatientId: ({ id, patientId }: GroundTruthStay) => (aliasedStayIds.has(id) ? `X${patientId}` : patientId),
    mergers: Array.from(aliasedPatientIds, (patientId) => [`X${patientId}`, patientId] as const),
  };
}

export const EXTRACT_LAYOUTS: Record<string, (stays: GroundTruthStay[], random: SeededRandom) => FileTree> = {
  "a plain table from SAS"(stays, random) {
    const classColumn = random.pick(["setting", "kind_of_visit", "col7"]);
    const openStayValue = random.pick([".", "9999-12-31", "2999-01-01", "NULL"]);
    const { getPatientId, mergers } = generatePatientAliases(stays, random);
    const classTexts = {
      inpatient: random.pick(["Inpatient", "IP", "Psych inpatient", "Acute ward"]),
      emergency: "Emergency",
      outpatient: "Outpatient",
      deleted: "Inpatient",
    };
    return {
      "stays.csv": generateEncounterRows(stays, random, { otherClasses: NON_STAY_CLASSES, hasUnitRows: true }).map(
        (encounter) => ({
          encounter_id: encounter.id,
          patient_id: getPatientId(encounter),
          admit_time: formatEpochDay(encounter.startDay),
          discharge_time: formatEndDay(encounter.endDay, formatEpochDay, openStayValue),
          [classColumn]: encounter.id === "7999" ? "Inpatient" : classTexts[encounter.encounterClass],
          where_to: DISPOSITION_TEXTS[encounter.disposition],
          status: encounter.encounterClass === "deleted" ? "Cancelled" : "Completed",
          age: random.pick(["34", "34", ".", "adult"]),
        }),
      ),
      "notes.csv": buildNotesTable(stays),
      ...(mergers.length > 0 && {
        "merges.csv": mergers.map(([retiredId, survivingId]) => ({
          "Retired MRN": retiredId,
          "Surviving MRN": survivingId,
        })),
      }),
    };
  },

  "two years' files, one through Excel"(stays, random) {
    const rows = generateEncounterRows(stays, random, { otherClasses: [] }).map((encounter) => {
      const cells = [
        encounter.id,
        encounter.patientId,
        formatEuropeanDate(encounter.startDay),
        formatEndDay(encounter.endDay, formatEuropeanDate),
        DISPOSITION_TEXTS[encounter.disposition],
      ];
      return { isInExcelFile: Number(encounter.id) % 2 === 0, cells };
    });
    const formatTable = (isInExcelFile: boolean) =>
      ["Run on:;02/01/2022", "", "Visit ID;MRN;Admit Date;Discharge Date;Disposition"]
        .concat(
          rows
            .filter((row) => row.isInExcelFile === isInExcelFile)
            .map(({ cells }) => cells.with(1, isInExcelFile ? String(Number(cells[1])) : cells[1]!).join(";")),
        )
        .join("\r\n");
    return {
      "a.csv": formatTable(false),
      "b.csv": formatTable(true),
      ...Object.fromEntries(stays.map((stay) => [`notes/${stay.id}.txt`, getNoteText(stay)])),
    };
  },

  "Epic Clarity": (stays, random) => ({
    "PAT_ENC_HSP.csv": generateEncounterRows(stays, random, {
      otherClasses: AMBULATORY_CLASSES,
      hasUnitRows: true,
    }).map((encounter) => ({
      PAT_ID: encounter.patientId,
      PAT_ENC_CSN_ID: encounter.id,
      ADT_PAT_CLASS_C: { inpatient: 101, outpatient: 102, emergency: 103, deleted: 0 }[encounter.encounterClass],
      ADT_PAT_CLASS_C_NAME: encounter.encounterClass,
      HOSP_ADMSN_TIME: formatUsTimestamp(encounter.startDay),
      HOSP_DISCH_TIME: formatEndDay(encounter.endDay, formatUsTimestamp),
      DISCH_DISP_C_NAME: DISPOSITION_TEXTS[encounter.disposition],
    })),
    "HNO_NOTE_TEXT.csv": stays.flatMap((stay) =>
      getNoteText(stay)
        .match(/[^]{1,20}/g)!
        .map((NOTE_TEXT, lineIndex) => ({
          NOTE_ID: `n${stay.id}`,
          LINE: lineIndex + 1,
          PAT_ENC_CSN_ID: stay.id,
          NOTE_TEXT,
        })),
    ),
  }),

  Cerner: (stays, random) => ({
    "encounter.csv": generateEncounterRows(stays, random, { otherClasses: NON_STAY_CLASSES }).map((encounter) => ({
      ENCNTR_ID: `${encounter.id}.0`,
      PERSON_ID: encounter.patientId,
      ACTIVE_IND: Number(encounter.encounterClass !== "deleted"),
      ENCNTR_TYPE_DISP: encounter.encounterClass === "deleted" ? "Inpatient" : encounter.encounterClass,
      REG_DT_TM: `${formatEpochDay(encounter.startDay)} 10:00`,
      DISCH_DT_TM: formatEndDay(encounter.endDay, formatEpochDay, "2100-12-31"),
      DISCH_DISPOSITION_DISP: DISPOSITION_TEXTS[encounter.disposition],
    })),
    "blob.csv": stays.map((stay) => ({
      EVENT_ID: `n${stay.id}`,
      ENCNTR_ID: stay.id,
      BLOB_SEQ_NUM: 1,
      BLOB_CONTENTS: `${getNoteText(stay)}ocf_blob`,
    })),
  }),

  RPDR: (stays, random) => ({
    "x_Enc.txt": ["EMPI|Encounter_number|Admit_Date|Discharge_Date|Inpatient_or_Outpatient|Discharge_Disposition"]
      .concat(
        generateEncounterRows(stays, random, { otherClasses: AMBULATORY_CLASSES }).map((encounter) =>
          [
            encounter.patientId,
            encounter.id,
            formatUsTimestamp(encounter.startDay),
            formatEndDay(encounter.endDay, formatUsTimestamp),
            encounter.encounterClass,
            DISPOSITION_TEXTS[encounter.disposition],
          ].join("|"),
        ),
      )
      .join("\r\n"),
    "notes.csv": buildNotesTable(stays),
  }),

  MIMIC: (stays, random) => ({
    "admissions.csv": generateEncounterRows(stays, random, { otherClasses: [] }).map((encounter) => ({
      subject_id: encounter.patientId,
      hadm_id: encounter.id,
      admittime: `${formatEpochDay(encounter.startDay)} 10:00:00`,
      dischtime: formatEndDay(encounter.endDay, (day) => `${formatEpochDay(day)} 09:00:00`),
      admission_type: random.pick(["EW EMER.", "EU OBSERVATION", "AMBULATORY OBSERVATION", "ELECTIVE"]),
      admission_location: random.pick(["EMERGENCY ROOM", "CLINIC REFERRAL"]),
      discharge_location: { ...DISPOSITION_TEXTS, transfer: "PSYCH FACILITY", died: "" }[encounter.disposition],
      hospital_expire_flag: Number(encounter.disposition === "died"),
    })),
    "NOTEEVENTS.csv": stays.flatMap((stay) => [
      { ROW_ID: `n${stay.id}`, SUBJECT_ID: stay.patientId, HADM_ID: stay.id, ISERROR: "", TEXT: getNoteText(stay) },
      { ROW_ID: `a${stay.id}`, SUBJECT_ID: stay.patientId, HADM_ID: stay.id, ISERROR: "1", TEXT: "The wrong chart." },
    ]),
  }),

  OMOP: (stays, random) => ({
    "visit_occurrence.csv": generateEncounterRows(stays, random, { otherClasses: AMBULATORY_CLASSES }).map(
      (encounter) => ({
        visit_occurrence_id: encounter.id,
        person_id: encounter.patientId,
        visit_concept_id: {
          inpatient: [9201, 262, 8717, 8971, 32_037, 38_004_284][Number(encounter.id) % 6],
          emergency: 9203,
          outpatient: 9202,
          deleted: 0,
        }[encounter.encounterClass],
        visit_start_date: formatEpochDay(encounter.startDay),
        visit_start_datetime: "",
        visit_end_date: formatEndDay(encounter.endDay, formatEpochDay),
        discharged_to_concept_id: { home: 8536, died: 4_216_643, transfer: 8971, leave: 0 }[encounter.disposition],
        discharged_to_source_value: encounter.disposition === "leave" ? "LOA" : "",
      }),
    ),
    "note.csv": stays.map((stay) => ({
      note_id: `n${stay.id}`,
      person_id: stay.patientId,
      visit_occurrence_id: stay.id,
      note_text: getNoteText(stay),
    })),
  }),

  PCORnet(stays, random) {
    const time = random.pick(["10:00", "1000", "36000", "10:00:00 AM"]);
    return {
      "ENCOUNTER.csv": generateEncounterRows(stays, random, { otherClasses: AMBULATORY_CLASSES }).map((encounter) => ({
        PATID: encounter.patientId,
        ENCOUNTERID: encounter.id,
        ADMIT_DATE: formatEpochDay(encounter.startDay),
        ADMIT_TIME: time,
        DISCHARGE_DATE: formatEndDay(encounter.endDay, formatEpochDay),
        DISCHARGE_TIME: time,
        ENC_TYPE: { inpatient: ["IP", "EI"][Number(encounter.id) % 2], emergency: "ED", outpatient: "AV", deleted: "" }[
          encounter.encounterClass
        ],
        DISCHARGE_DISPOSITION: encounter.disposition === "died" ? "E" : "A",
        DISCHARGE_STATUS: { home: "HO", died: "EX", transfer: "IP", leave: "LOA" }[encounter.disposition],
      })),
      "DIAGNOSIS.csv": stays.map((stay) => ({
        PATID: stay.patientId,
        ENCOUNTERID: stay.id,
        ENC_TYPE: "IP",
        ADMIT_DATE: formatEpochDay(stay.startDay),
        DX: "F32.1",
        DX_TYPE: 10,
        PDX: "P",
      })),
      "notes.csv": buildNotesTable(stays),
    };
  },

  i2b2: (stays, random) => ({
    "visit_dimension.csv": generateEncounterRows(stays, random, { otherClasses: AMBULATORY_CLASSES }).map(
      (encounter) => ({
        ENCOUNTER_NUM: encounter.id,
        PATIENT_NUM: encounter.patientId,
        START_DATE: formatEpochDay(encounter.startDay),
        END_DATE: formatEndDay(encounter.endDay, formatEpochDay),
        INOUT_CD: encounter.encounterClass[0]!.toUpperCase(),
        DISCHARGE_DISPOSITION: DISPOSITION_TEXTS[encounter.disposition],
      }),
    ),
    "observation_fact.csv": stays.flatMap((stay) =>
      [
        ["NOTE:DS", getNoteText(stay)],
        ["ICD10CM:F32.1", ""],
        ["LOINC:2345-7", ""],
      ].map(([CONCEPT_CD, OBSERVATION_BLOB]) => ({
        ENCOUNTER_NUM: stay.id,
        PATIENT_NUM: stay.patientId,
        CONCEPT_CD,
        START_DATE: formatEpochDay(stay.endDay ?? stay.startDay),
        END_DATE: "",
        MODIFIER_CD: "@",
        OBSERVATION_BLOB,
      })),
    ),
  }),

  REDCap(stays, random) {
    const createRow = (record_id: string, redcap_repeat_instrument: string, cells: object) => ({
      record_id,
      redcap_repeat_instrument,
      dob: "",
      visit_id: "",
      admit_date: "",
      discharge_date: "",
      disposition: "",
      discharge_summary: "",
      drug: "",
      ...cells,
    });
    const patientIds = [...new Set(stays.map(({ patientId }) => patientId))];
    return {
      "export.csv": random.toShuffled([
        ...patientIds.flatMap((patientId) => [
          createRow(patientId, "", { dob: "1985-03-02" }),
          createRow(patientId, "medication", { drug: "lithium" }),
        ]),
        ...stays.map((stay) =>
          createRow(stay.patientId, "admission", {
            visit_id: stay.id,
            admit_date: formatEpochDay(stay.startDay),
            discharge_date: formatEndDay(stay.endDay, formatEpochDay),
            disposition: DISPOSITION_TEXTS[stay.disposition],
            discharge_summary: getNoteText(stay),
          }),
        ),
      ]),
    };
  },

  Synthea: (stays, random) => ({
    "encounters.csv": generateEncounterRows(stays, random, { otherClasses: AMBULATORY_CLASSES }).map((encounter) => ({
      Id: encounter.id,
      START: `${formatEpochDay(encounter.startDay)}T23:30:00Z`,
      STOP: formatEndDay(encounter.endDay, (day) => `${formatEpochDay(day)}T23:40:00Z`),
      PATIENT: encounter.patientId,
      ENCOUNTERCLASS: encounter.encounterClass,
      OUTCOME: DISPOSITION_TEXTS[encounter.disposition],
    })),
    ...Object.fromEntries(stays.map((stay) => [`${stay.patientId}/${stay.id}/discharge.txt`, getNoteText(stay)])),
  }),

  FHIR(stays, random) {
    const { getPatientId, mergers } = generatePatientAliases(stays, random);
    return {
      "Encounter.ndjson": toNdjson(
        generateEncounterRows(stays, random, { otherClasses: NON_STAY_CLASSES }).map((encounter) => ({
          resourceType: "Encounter",
          id: encounter.id,
          status: encounter.encounterClass === "deleted" ? "entered-in-error" : "finished",
          class: {
            code: { inpatient: "IMP", deleted: "IMP", emergency: "EMER", outpatient: "AMB" }[encounter.encounterClass],
          },
          subject: { reference: `Patient/${getPatientId(encounter)}` },
          period: {
            start: formatEpochDay(encounter.startDay),
            end: formatEndDay(encounter.endDay, formatEpochDay) || undefined,
          },
          hospitalization: {
            dischargeDisposition: {
              text: { ...DISPOSITION_TEXTS, died: "exp", transfer: "psy" }[encounter.disposition],
            },
          },
        })),
      ),
      "DocumentReference.ndjson": toNdjson(
        stays.map((stay) => ({
          resourceType: "DocumentReference",
          id: `n${stay.id}`,
          subject: { reference: `Patient/${stay.patientId}` },
          context: { encounter: [{ reference: `Encounter/${stay.id}` }] },
          content: [{ attachment: { url: `Binary/b${stay.id}` } }],
        })),
      ),
      "Others.ndjson": toNdjson([
        ...stays.map((stay) => ({
          resourceType: "Binary",
          id: `b${stay.id}`,
          contentType: "text/plain",
          data: btoa(getNoteText(stay)),
        })),
        ...mergers.map(([retiredId, survivingId]) => ({
          resourceType: "Patient",
          id: retiredId,
          link: [{ type: "replaced-by", other: { reference: `Patient/${survivingId}` } }],
        })),
      ]),
    };
  },
};
