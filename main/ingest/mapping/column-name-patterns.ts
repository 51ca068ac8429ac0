// Patterns for column names that IMPORT_FIELDS does not list. They match normalized names, and the values must confirm a match.

const compileAlternatives = (...alternatives: string[]) => new RegExp(`^(${alternatives.join("|")})$`);

const STAY_NOUN = "(hosp|hospital|inp|ip|inpatient|enc|encounter|visit|stay|spell)";
const STAY_PREFIX = `${STAY_NOUN}?`;
const TIME_SUFFIX = "(date|dt|dts|dttm|dtm|datetime|timestamp|ts|on|time|tm)";
const FLAG_SUFFIX = "(flag|flg|fl|ind|yn)";
const CODE_SUFFIX = "(code|cd|c|name|cname|desc|disp|display)?";
const ADMISSION = "(adm|admi|admit|admsn|admission|admitted)";
const DISCHARGE = "(dis|dc|disch|dsch|discharge|discharged|sep|separation)";
const DELETION = "(deleted?|deletion|void|voided|cancel|cancell?ed|cancellation|withdrawn|retracted|inerror|error)";
const PATIENT_ID = "(pat(ient)?|person|subject|mrn|empi|id)(id|mrn|num|key)?";

export const ADMISSION_TIME = compileAlternatives(STAY_PREFIX + ADMISSION + TIME_SUFFIX, `date(of)?${ADMISSION}`);
export const STAY_START_TIME = compileAlternatives(`${STAY_NOUN}(start|begin)${TIME_SUFFIX}?`);
export const STAY_END_TIME = compileAlternatives(`${STAY_NOUN}(end|stop)${TIME_SUFFIX}?`);
export const DISCHARGE_TIME = compileAlternatives(STAY_PREFIX + DISCHARGE + TIME_SUFFIX, `date(of)?${DISCHARGE}`);

/** A table of something else that can have the same columns as one of diagnoses or stays. */
export const UNRELATED_FILE_NAME =
  /procedure|prcdr|surger|operation|theatre|intervention|(?<![a-z])(procs?|px)(?![a-z])|medication|prescription|immuni[sz]|allerg|careplan|observation|device|suppl|imaging|claim|drg/i;
export const STAYS_FILE_NAME = /admi|encount|stay|visit|episode|spell|hosp|inpat|separation/i;

/** Excludes a plain "death" flag, which can refer to a death at any time. */
export const IN_HOSPITAL_DEATH = compileAlternatives(
  `(in)?(hosp|hospital|inpatient|ip)(death|mortality|expired?|died)${FLAG_SUFFIX}?`,
  `(died|death|expired)(inhosp|inhospital|asinpatient|atdischarge|duringstay)${FLAG_SUFFIX}?`,
  `(died|expired?)${FLAG_SUFFIX}`,
);
export const DELETED_FLAG = compileAlternatives(
  `(is|row|record|enc|note)?${DELETION}(${FLAG_SUFFIX}|${TIME_SUFFIX}|at)?`,
  `del${FLAG_SUFFIX}`,
);
export const VALID_FLAG = compileAlternatives(`(is|row|record)valid`, `valid${FLAG_SUFFIX}`);

/** A disposition column that can hold a standard code list. */
export const STANDARD_DISPOSITION = compileAlternatives(
  `(pat|patient|pt)?${DISCHARGE}(status|stat|disp|dispo|disposition)${CODE_SUFFIX}`,
  "disp(o|ub04|uniform)",
);
/** A disposition column whose numeric codes are site-specific, so that it is used only if it holds text. */
export const SITE_DISPOSITION = compileAlternatives(
  `${DISCHARGE}(type|mode|method|reason|dest|outcome|to)${CODE_SUFFIX}`,
  `(vital)?status(at|on)${DISCHARGE}`,
);

/** The status of the row itself, and not of something else such as a claim or a mental state. */
export const ROW_STATUS =
  /^(?!.*(mental|legal|consent|marital|smok|employ|disch|dispo|^dc|summary|appoint|appt|follow|refer|claim|bill|order|insur|auth|med|mood|social)).*stat(e|us)?(c|cd)?(name|desc|disp|display)?$/;

/** A class column in which 1 means an inpatient stay. */
export const INPATIENT_FLAG = compileAlternatives(
  ".*inpatient.*",
  `(is)?(ip|inp|inpt)${FLAG_SUFFIX}`,
  "is(ip|inp|inpt)",
);
/** A column that is mapped as the class even if its values are unknown, so that the user is asked about them. */
export const ENCOUNTER_CLASS = compileAlternatives(
  `(acct|account|base|pat|patient|pt|enc|encntr|encounter|visit|stay|adt)(pat|base|type)?class(ification)?${CODE_SUFFIX}`,
  `(pat|pt|enc|encntr|encounter|visit|stay)(type|category)${CODE_SUFFIX}`,
  `(is)?(ed|er|emergency|obs|observation)only${FLAG_SUFFIX}?`,
  `(is)?(outpatient|daycase)${FLAG_SUFFIX}?`,
  `(is)?(ip|inp|inpt)${FLAG_SUFFIX}`,
  "classpat|setting|placeofservice|visitsourcevalue",
);

// These two match the words of a name (`splitColumnName`).
export const DELETION_ATTRIBUTE_NAME = /\b(by|user|reason|rsn)\b/;
export const PROCEDURE_NAME =
  /proc|prcd|pcs|surg|interv|operat|opertn|hcpc|\b(i?px|pr|prc|sg|sx|op|ops|oper|cpt|achi|cci)\b|icd(pr|px|op)/;

/** A column that can tell a table's rows of diagnoses from its rows of procedures. */
export const CODE_TYPE =
  /^(code|icd|dx|diag|row|record|dxpx)?(type|kind|system|vocabulary|scheme|domain|class|set)(id|cd)?$/;

export const PRINCIPAL_DIAGNOSIS =
  /^(?!.*(sec|other|adm))(.*(prin|prncpal|prim|main)|.*(dx|dgns|diag|diagnosis|icd|icd10)(code|cd)?0?1$)/;

const compileQualifiedId = (qualifiers: string) =>
  compileAlternatives(`(${qualifiers})${PATIENT_ID}`, `${PATIENT_ID}(${qualifiers})`);

export const OLD_PATIENT_ID = compileQualifiedId(
  "old|prior|previous|former|retired|from|source|duplicate|merged|mergedfrom|nonsurviving|victim",
);
export const NEW_PATIENT_ID = compileQualifiedId(
  "new|current|surviving|survivor|to|into|target|master|mergedto|mergedinto",
);
