// A value that leaves a label or a note as it is counts as understood only if each of its words is listed here.
// A word that is missing therefore causes a question, in any language, and never hides a death, a transfer or a deletion.

/** Returns a predicate for a value that has no word outside the space-separated `words`. It ignores digits and punctuation. */
function createVocabularyTest(words: string): (value: string) => boolean {
  const vocabulary = new Set(words.trim().split(/\s+/));
  return (value) => (value.toLowerCase().match(/\p{L}+/gu) ?? []).every((word) => vocabulary.has(word));
}

const FUNCTION_WORDS = "a an and as at by for from in into is of on or s the this to under w when with";

/** "Hospital", "unit" and "ward" are absent, because they can mean a transfer. */
export const hasOnlyDischargeWords = createVocabularyTest(`${FUNCTION_WORDS}
  discharge discharged disch dc d c transfer transferred trans xfer sent went released returned return back left patient pt
  home homes homeless self selfcare care carer caregiver routine regular normal usual usually own private temporary permanent
  place residence resident residential elsewhere unless includes including other another alternative alt
  health healthcare service services svc svcs agency organization organized organised provider iv infusion therapy support supported
  nursing skilled snf icf alf ltc hh hha facility fac medical medicare medicaid certified certification anticipation long term
  intermediate hospice assisted living aged board group foster boarding housing accommodation shelter hostel street independent
  jail prison penal establishment station court police law enforcement enf correction corrections correctional custody custodial
  outpatient out follow up followup clinic community team crisis treatment program programme mental gp
  iop php vna visiting nurse nurses aide aftercare sober halfway house apartment hotel motel supportive supervised
  family friend friends relative relatives parent parents mother father spouse partner son daughter alone no
  alive improved stable planned readmission
  awol elope eloped elopement abscond absconded absent without leave being seen notice
  clinical advice consent review tribunal secretary nhs non run local authority`);

export const hasOnlyUnknownWords = createVocabularyTest(`${FUNCTION_WORDS}
  unk unknown oth other discharge discharged missing unspecified not no known recorded stated specified applicable available
  documented reported mapped defined listed elsewhere info information match matching concept destination disposition status`);

export const hasOnlyValidStatusWords = createVocabularyTest(`${FUNCTION_WORDS}
  active valid current ok live normal final finalized finalised complete completed finished closed open done posted billed coded
  signed esigned e electronically cosigned co cosign needed attested auth authenticated authorized authorised verified unverified
  approved reviewed released published filed shared available transcribed dictated locked confirmed original new
  amended amendment addendum addended modified corrected revised updated edited appended report note summary
  superseded pending pended progress unknown other latest version legally off sent issued documented submitted saved resulted accepted
  admitted admission arrived triaged inpatient house discharged discharge pre preadmit preadmission preadmitted planned booked
  scheduled no show noshow ended checked out kept attended`);

/** Matches the words of a column's name (`splitColumnName`) if they give it a subject other than how the stay ended. */
export const KNOWN_SUBJECT_NAME = new RegExp(
  [
    // Where, by whom and why the patient was treated.
    "ward|unit|dep(t|art)|serv|special|clinic|team|program|site|facil|campus|hospital|organi[sz]ation|trust|room|floor|accom|level|cluster|pathway|practice",
    "provider|physician|doctor|attending|consultant|psychiatrist|nurse|staff|worker|manager|coordinator|author|user|(first|last|full|patient) ?name",
    "adm|arriv|source|origin|refer|prior|prev|acuity|urgen|sever|triage|complaint|class|setting|legal|section|hold|volunt|commit",
    "diag|icd|drg|problem|condition|proced|medic|drug|therap|treat|allerg|risk|score|smok|tobacco|alcohol|substance|diet|mental|mood|consent|follow|appoint",
    // Who the patient is, and who pays.
    "gender|race|ethnic|hispanic|indig|marital|relig|lang|interpret|employ|occup|educ|hous|living|veteran|nation|countr|county",
    "city|town|borough|district|region|area|address|street|postcode|phone|email|pay[eo]r|insur|fin(anc)?\\b|financ|plan|cover|fund",
    // The row itself.
    "note|comment|remark|descr|title|text|file|batch|extract|cohort|group|split|month|weekday|season|quarter|shift|system|currency",
    String.raw`^name$|\b(sex|age|dx|meds?|bed|pcp|gp|md|dow|day|zip|state|id|key|by)\b`,
  ].join("|"),
);
