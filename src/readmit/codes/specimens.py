"""What a test was made on. Sodium in urine is another test than sodium in blood."""

from collections.abc import Mapping

from readmit.codes import words

BLOOD = "blood"
CODES = {BLOOD: "s p b ser plas bld bldv wb", "urine": "u ur", "spinal fluid": "csf lcr lcs"}
WORDS = (
    ("urine", "urin|orina|harn|pipi"),
    ("spinal fluid", "cerebrospinal|spinal|liquor|cefalorraq"),
    ("stool", "stool|fa?ec|stuhl|selles|heces"),
    ("other fluid", "fluid|pleur|asci|periton|synov|punktat|liquid|drain|dialys"),
    (BLOOD, "blood|serum|plasma|venous|(voll|edta)?blut|sang|suero|siero|soro|bloed"),
)


def specimen_meaning(own: Mapping[str, str]) -> words.Meaning:
    return words.meaning_by(words.by_code(CODES) | words.by_spelling(own), WORDS)
