"""What the name of a column or a table says, in the main European languages and the usual abbreviations.

A header proves nothing alone. It must agree with the values.
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from readmit.core.values import header_words
from readmit.ingest.identifying import word_set

LONGEST_WORD, SHORTEST_STEM = 40, 6
SHORT_PARTS = word_set("dt tm cd nm nr no id dx px yn in of at de")
"""These may be parts of a compound. Other words of two letters are in too many words by chance."""

JOINING = word_set(
    "of on at in is by de del du des di da do la le les el the van der am im s d hosp hospital actual adt period pat "
    "patient pt bene clm claim nch enc encntr encounter visit spell stay ip inpatient hospitalization hospitalisation "
    "provider fall sejour episodio hsp acct"
)
OF_A_BILL = word_set("clm claim acct")
WHEN = word_set(
    "date dt dtm dttm dat datum datetime ts timestamp fecha fec fe data instant day tag dato jour dag tidpunkt"
)
CLOCK = word_set("time tm zeit zeitpunkt uhrzeit hora ora heure tijd")
LABEL = word_set(
    "code codes cd c kode cod codigo codice schlussel name nm desc descr description text txt display label title cat "
    "category libelle lib nom nombre nome naam bezeichnung bez descripcion descrizione omschrijving list concept"
)
ID = word_set("id ident identifier identifiant key sk no nr num nbr number nummer numero n code cd cod codigo codice")
YES_NO = word_set("yn flag flg ind indicator kz kennzeichen")
KIND = word_set("type typ tipo tip art tp soort mode method meth modalita")

ADMIT = word_set(
    "adm admi admit admitted admission admissions admsn admitting aufnahme aufn ingreso ing admision entree entrada "
    "admissao internacao opname ricovero ammissione inskrivning indatum indlaeggelse innleggelse inter eintritt "
    "przyjecia"
)
DISCHARGE = word_set(
    "dis disc disch dischg dsch dschg dschrg discharge discharged discharges dc separation entlassung entlass entl "
    "alta alt egreso sortie saida ontslag dimissione utskrivning utdatum udskrivning utskriving austritt wypisu"
)
PATIENT = word_set(
    "patient pat pt patienten paciente paziente person personne subject member bene beneficiary client mrn nhc ipp "
    "historia hesid pid nhs assistito"
)
ENCOUNTER = word_set(
    "enc encounter encntr csn visit stay spell hadm hospitalization hospitalisation fall case episode episodio sejour "
    "iep nda rss venue contact contacto account acct har fin"
)
DEATH = word_set(
    "death deaths dod deceased died dead mortality tod todes sterbe verstorben defuncion defunciones fallecimiento "
    "exitus muerte deces morte decesso decessi obito obitos overlijden overledenen dodsdat avlidna dethdate"
)
DIAGNOSIS = word_set(
    "dx diag diags diagn dgns diagnosis diagnoses diagnose diagnosen diagnostic diagnostics diagnostico diagnosticos "
    "diagnosi icd cie cim cid pdx sdx odx dp das dr hd nd hdia bidiagnoser condition conditions problem problems"
)
PRINCIPAL = word_set(
    "principal principale princ prin prncpl primary prim primaire main haupt hoofd huvud hdia pdx dp hd responsible"
)
SECONDARY = word_set(
    "secondary sec sdx odx other others oth additional add comorbid neben nd secundario secundarios secondaire "
    "associe associes das dr secondaria secondarie neven bidiagnoser"
)
PROCEDURE = word_set(
    "pr px proc prcdr procedure procedures procedimiento procedimientos procedura prozedur prozeduren oper opertn "
    "operation operations ops opcs ccam acte actes intervention intervento interventi verrichting verrichtingen cpt "
    "hcpcs pcs cci surgery atgard atgarder"
)
DRUG = word_set(
    "drug drugs med meds medication medications medicine medicines rx prescription prescriptions prescribing pharmacy "
    "dispensing medikament medikation medikamente wirkstoff arzneimittel medicamento medicamentos medicacion farmaco "
    "farmaci farmacia medicament medicaments medicatie geneesmiddel atc ndc rxnorm"
)
TEST = word_set(
    "test tests lab labs analyte analyt component assay parameter measurement measure meas flo observation obs loinc "
    "item untersuchung bestimmung prueba determinacion analisis analyse examen esame bepaling exame vital event"
)
RESULT = word_set(
    "result results resulted rslt value val wert messwert ergebnis befund resultado resultados valor resultat "
    "resultats valeur risultato valore uitslag waarde"
)
SPECIMEN = word_set("specimen specimn spec sample fluid material probe proben muestra prelevement campione materiaal")
EMERGENCY = word_set("emergency emergent emerg urgent notfall urgente urgence urgences urgencias spoed")
WITHDRAWN = word_set(
    "cancelled canceled cancel cancellation cancellations void voided deleted delete deletion deletions storn storno "
    "storniert stornierte geloscht anulado anulados annule annules annullato annullati geannuleerd"
)
ORDER = word_set("order ordered ordering request requested anforderung auftrag peticion solicitud demande richiesta")

ANOTHER_TIME_OR_PERSON = word_set(
    "next prev previous prior last first readmit readmission return cause mother family guarantor expected estimated "
    "exp est anticipated predicted target ready nachste nachster proxima prossima prochain geplant geplante geplantes "
    "prevista previsto prevue verwachte planerad retorno"
)
ANOTHER_THING = ANOTHER_TIME_OR_PERSON | word_set(
    "appt appointment appointments follow followup folgetermin controleafspraak afspraak termin cita rdv bill billing "
    "billed invoice rechnung abrechnung factura facturacion facture facturen factuur facturation faktura paid payment "
    "charge charges cost costs tariff transactions payer payor insurance insurer coverage versicherung financial "
    "marital source origin origen procedencia provenance herkomst referral referring icu ward unit bed room station "
    "transfer letter summary doctor physician attending gp practice specialty service dept department drg weight "
    "height los length duration days count total registered registration created extracted exported load loaded admin "
    "poa range ref reference low high normal abnormal abn interpretation panel battery profile group dose smoking "
    "decision address contacts staff allergy allergies"
)
"""A header with one of these names something else, as NEXT_APPT_DATE and EXPECTED_DISCHARGE do."""


class NameMatch(IntEnum):
    """How plainly a header names a thing.

    It `MENTIONS` the thing among other words, `ENDS_WITH` a phrase for it, `SAYS` only such a phrase, or is a
    `USUAL_NAME` of `names.COLUMNS`.
    """

    NOTHING = 0
    MENTIONS = 1
    ENDS_WITH = 2
    SAYS = 3
    USUAL_NAME = 4


class Phrase(NamedTuple):
    """One way to name a thing.

    The header has a word from each group of `needs`, and otherwise only joining words and those that it `may` have. If
    the phrase is `exact`, a header with more words does not even mention it: a claim's status is not the row's.
    """

    needs: tuple[frozenset[str], ...]
    may: frozenset[str] = frozenset()
    exact: bool = False


def _phrase(*needs: str | frozenset[str], may: frozenset[str] = frozenset(), exact: bool = False) -> Phrase:
    return Phrase(tuple(word_set(each) if isinstance(each, str) else each for each in needs), may, exact)


MOMENT = WHEN | CLOCK
OF_CODES = LABEL | ID | ADMIT | DISCHARGE | PRINCIPAL | SECONDARY | word_set("cm gm i current final all most")
PHRASES: dict[str, list[Phrase]] = {
    "admit": [_phrase(ADMIT, may=MOMENT)],
    "discharge": [_phrase(DISCHARGE, may=MOMENT)],
    "start": [_phrase("start begin beginn from debut inicio inizio von arrival ankunft llegada", may=MOMENT)],
    "end": [_phrase("end stop thru ende fin fine bis depart departure einde", may=MOMENT)],
    "patient_id": [
        _phrase(PATIENT, may=ID | word_set("clinica hes token unique enterprise local pseudo anon study")),
        _phrase("study pseudo anon", ID),
    ],
    "encounter_id": [_phrase(ENCOUNTER | ADMIT, may=ID), _phrase("kh", "internes", "kennzeichen")],
    "birth_date": [
        _phrase(
            "birth dob born geburt geb nacimiento nac naissance nais nasc nascita geboorte fodelse foddat", may=MOMENT
        )
    ],
    "death_date": [_phrase(DEATH, may=MOMENT | word_set("ssa ons ext external registry"))],
    "died": [_phrase(DEATH | word_set("expire expired"), may=YES_NO | DISCHARGE, exact=True)],
    "sex": [
        _phrase(
            "sex gender geschlecht sexo sexe sesso geslacht genero kon kjonn plec", may=LABEL | word_set("admin legal")
        )
    ],
    "age": [
        _phrase(
            "age alter alder edad eta idade leeftijd",
            may=ADMIT | DISCHARGE | WHEN | word_set("years yrs jahren anos start"),
        )
    ],
    "site": [
        _phrase("site facility campus centro standort krankenhaus etablissement ospedale ziekenhuis", may=LABEL | ID),
        _phrase("hospital hopital hosp klinikum locatie presidio finess procode sitetret", may=LABEL | ID),
    ],
    "class": [
        _phrase("class classe klasse classification setting ambito regime vardform", may=LABEL | word_set("base")),
        _phrase(ENCOUNTER | PATIENT | word_set("behandlung zorg atencion atendimento"), KIND, may=LABEL),
    ],
    "emergency": [
        _phrase(EMERGENCY, may=ADMIT | YES_NO),
        _phrase(ADMIT, KIND | word_set("anlass priority caracter carater category cat"), may=LABEL),
        _phrase("car", "int"),
        _phrase("priority urgency dringlichkeit urgentie", may=LABEL),
    ],
    "planned": [_phrase("planned elective elektiv programado programme programmato", may=ADMIT | YES_NO)],
    "disposition": [
        _phrase("disposition dispo disp dest destination destino bestemming utsatt", may=DISCHARGE | LABEL),
        _phrase(
            DISCHARGE, KIND | word_set("status stus to location outcome category grund motivo circunstancia"), may=LABEL
        ),
    ],
    "diagnoses": [_phrase(DIAGNOSIS, may=OF_CODES)],
    "procedures": [_phrase(PROCEDURE, may=OF_CODES | DIAGNOSIS)],
    "drugs": [_phrase(DRUG, may=LABEL | word_set("generic"))],
    "code": [_phrase("code codes cd kode cod codigo codice schlussel", may=word_set("event"))],
    "system": [
        _phrase("system vocabulary katalog catalog terminology sistema", may=LABEL | DIAGNOSIS | word_set("coding")),
        _phrase(DIAGNOSIS | PROCEDURE | word_set("code"), "version format revision", may=LABEL),
    ],
    "rank": [
        _phrase("line seq sequence position pos rank rang priority orden ordine volgnummer", may=ID | DIAGNOSIS),
        _phrase(PRINCIPAL, may=DIAGNOSIS | YES_NO),
        _phrase(DIAGNOSIS, KIND | word_set("role n"), may=LABEL),
    ],
    "date": [
        _phrase(
            MOMENT,
            may=DIAGNOSIS
            | PROCEDURE
            | DRUG
            | TEST
            | SPECIMEN
            | word_set("service start fill dispense performed taken"),
        ),
        _phrase(
            "collection collected collect drawn abnahme entnahme extraccion toma prelievo afname prelevement "
            "provtagning coleta",
            may=MOMENT | SPECIMEN | TEST,
        ),
    ],
    "ordered": [_phrase(ORDER, may=MOMENT | TEST | DRUG)],
    "known": [
        _phrase(RESULT, MOMENT, may=TEST),
        _phrase(
            "known coded coding entered reported verified vrfy authorised validation freigabe validacion kodier "
            "referto svar liberacao created",
            may=MOMENT | TEST,
        ),
    ],
    "time": [_phrase(CLOCK, may=RESULT | SPECIMEN | TEST | word_set("collection collected taken abnahme entnahme"))],
    "test": [_phrase(TEST, may=LABEL | ID | word_set("raw"))],
    "value": [_phrase(RESULT, may=TEST | word_set("num numeric number numerico text ord meas raw as"))],
    "unit": [_phrase("unit units uom einheit unidad unidades unite unita eenheid", may=RESULT | TEST | LABEL)],
    "specimen": [_phrase(SPECIMEN, may=LABEL | KIND | TEST | word_set("source"))],
    "status": [
        _phrase(
            "status state estado statut etat stato situacao certainty sicherheit",
            may=LABEL | RESULT | TEST | ORDER | DIAGNOSIS | word_set("record row verification satz"),
            exact=True,
        )
    ],
    "withdrawn": [_phrase(WITHDRAWN, may=YES_NO | MOMENT | word_set("record row"))],
    "standing": [_phrase("valid active gultig gueltig aktiv valido activo actif", may=YES_NO | word_set("record row"))],
    "version": [
        _phrase("version vers revision rev versione versie", may=ID | word_set("record row satz")),
        _phrase(
            "update updated updt modified changed geandert anderung modificacion maj mutatie",
            may=MOMENT | word_set("last"),
        ),
        _phrase("current latest", may=YES_NO | word_set("record row version")),
    ],
    "vital_signs": [
        _phrase("pulse puls pouls pulso pols hr temp temperature temperatur temperatura sbp dbp bp systolic spo")
    ],
    "triage": [_phrase("triage triaje acuity esi ccmu manchester", may=LABEL | word_set("level score stufe nivel"))],
    # These are for the names of tables.
    "stays": [_phrase(ADMIT | DISCHARGE | word_set("encounters stays spells falle faelle altas sejours opnames apc"))],
    "ed_visits": [_phrase(EMERGENCY | word_set("ed er ae ecds notaufnahme rpu seh soccorso"), may=word_set("visits"))],
    "results": [
        _phrase(
            RESULT | word_set("lab labs laboratory labor laboratorio biologie pathology chemistry vitals constantes")
        )
    ],
    "corrections": [_phrase(WITHDRAWN | word_set("merges"))],
    "people": [_phrase("patients patient patienten pacientes pazienti person people demographics stammdaten")],
}
VOCABULARY = JOINING.union(
    ANOTHER_THING,
    *(group for phrases in PHRASES.values() for phrase in phrases for group in (*phrase.needs, phrase.may)),
)


@lru_cache(2**14)
def name_match(header: str, thing: str) -> NameMatch:
    """Return how plainly a header names a thing, which is a key of `PHRASES`."""
    matches = (_match_of(phrase, words_in(header)) for phrase in PHRASES.get(thing, ()))
    return max(matches, default=NameMatch.NOTHING)


def says(header: str, *things: str) -> bool:
    """Return whether a header is, or ends with, a phrase for any of these things."""
    return any(name_match(header, thing) >= NameMatch.ENDS_WITH for thing in things)


def mentions(header: str, *things: str) -> bool:
    """Return whether a header at least mentions any of these things."""
    return any(name_match(header, thing) >= NameMatch.MENTIONS for thing in things)


def has_any(header: str, group: frozenset[str]) -> bool:
    return not group.isdisjoint(words_in(header))


def names_another_thing(header: str) -> bool:
    return has_any(header, ANOTHER_THING)


@lru_cache(2**12)
def words_in(header: str) -> tuple[str, ...]:
    """Return a header's words, with compounds such as Aufnahmedatum or DISCHTIME taken apart."""
    header = re.sub(r"^[a-z]\d?\.(?=\w{3})", "", header)  # A query's alias, as in t.priority.
    words: list[str] = []
    for word in header_words(header):
        words += _parts_of_compound(word[:LONGEST_WORD]) or [word]
    return tuple(words)


@lru_cache(2**14)
def _parts_of_compound(word: str) -> tuple[str, ...]:
    """Return the known words that a word is made of, trying the longest first, or none if anything is left over."""
    if word in VOCABULARY:
        return (word,)
    for length in range(len(word) - 2, 1, -1):
        start, rest = word[:length], word[length:]
        later = _parts_of_compound(rest) or (
            _parts_of_compound(rest[1:]) if rest[0] in "sn" else ()
        )  # German joins words with s or n.
        if start in VOCABULARY and later and all(len(part) > 2 or part in SHORT_PARTS for part in (start, *later)):
            return start, *later
    return ()


def _match_of(phrase: Phrase, header: tuple[str, ...]) -> NameMatch:
    allowed = JOINING.union(phrase.may, *phrase.needs)

    def is_the_phrase(some: tuple[str, ...]) -> bool:
        return allowed.issuperset(some) and all(not group.isdisjoint(some) for group in phrase.needs)

    def is_mentioned(group: frozenset[str]) -> bool:
        stems = [stem for stem in group if len(stem) >= SHORTEST_STEM]
        return any(word in group or any(stem in word for stem in stems) for word in header)

    if phrase.exact:
        return NameMatch.SAYS if is_the_phrase(header) and OF_A_BILL.isdisjoint(header) else NameMatch.NOTHING
    if is_the_phrase(header):
        return NameMatch.SAYS
    if not ANOTHER_THING.isdisjoint(set(header) - allowed) or not all(map(is_mentioned, phrase.needs)):
        return NameMatch.NOTHING
    endings = (header[start:] for start in range(1, len(header) - 1))
    return NameMatch.ENDS_WITH if any(map(is_the_phrase, endings)) else NameMatch.MENTIONS
