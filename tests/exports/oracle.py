"""The true answer to any question about an export."""

import re
from pathlib import PurePosixPath

from exports.export import USES

STANDARD_NAMES = {
    "code": ("diagnosis_code", "procedure_code", "drug_code", "test_code", "test"),
    "date": ("procedure_date", "drug_date", "collected", "arrival", "noted"),
    "diagnosis": ("diagnosis", "diagnosis_1", "diagnosis_code"),
    "known": ("reported",),
    "rank": ("rank", "principal"),
    "status": ("encounter_status", "result_status"),
    "system": ("code_system",),
    "time": ("collected_time",),
}
"""The tidy columns that serve as a standard one, the best first. The others have their standard names."""

WORDED_COLUMNS = {
    "classes": ("class", "class_code"),
    "types": ("emergency",),
    "dispositions": ("disposition", "disposition_code"),
    "statuses": ("encounter_status", "result_status"),
    "specimens": ("specimen",),
}


class Unanswerable(Exception):
    """The question has no true answer, as when it asks which class a ward's name is."""


class Oracle:
    """`places` has the table in each file or sheet. `asked` has each question's table and setting."""

    def __init__(self, export, places):
        self.export, self.places, self.asked = export, places, []

    def __call__(self, question):
        self.asked.append(f"{question.table}: {question.setting}")
        table = self._table_at(question.table)
        if not question.values:
            return self.answer(table, question.setting, question.text)
        meanings = {_bare(value): meaning for value, meaning in self.meanings(table, question.setting).items()}
        if unknown := [value for value in question.values if _bare(value) not in meanings]:
            raise Unanswerable(f"{self.asked[-1]} asks about {unknown[:3]}")
        return {value: meanings[_bare(value)] for value in question.values}

    def _table_at(self, place):
        for name, table in self.places.items():
            path = PurePosixPath(name)
            if place.rstrip("/") in (name, path.name, path.parent.name, f"{name}, sheet Sheet1"):
                return table
        raise Unanswerable(f"there is no table {place}")

    def answer(self, table, setting, text=""):
        export, style = self.export, self.export.style_of(table)
        if setting.startswith("columns."):
            return self._header(table, setting.removeprefix("columns."))
        is_of_procedures = table == "procedures" or (table == "encounters" and "procedure" in text.lower())
        systems = {"medications": "atc", "ed": "visit", "results": "local", "vitals": "local"}
        dates = style.dates if style.is_text else "%Y-%m-%d"
        answers = {
            "use": USES.get(table, "skip"),
            "date_order": "".join(re.findall("[dmy]", dates.lower().replace("b", "m"))),
            "decimal": style.decimal,
            "day_numbers": style.day_numbers,
            "system": export.procedure_system if is_of_procedures else systems.get(table, "icd10"),
        }
        if not answers.get(setting):
            raise Unanswerable(f"{export.name(table)} has no {setting}")
        return answers[setting]

    def _header(self, table, standard):
        columns = self.export[table].columns
        if standard == "title":
            serving = ("test",) if "test_code" in columns else ()
        else:
            serving = STANDARD_NAMES.get(standard, (standard,))
        return next((self.export.header(column) for column in serving if column in columns), "")

    def meanings(self, table, setting):
        """By each value or header as it is written."""
        export, columns = self.export, self.export[table].columns
        if setting == "codes":
            return {export.header(column): _kind_of_codes(column) for column in columns}
        if setting == "tests":
            return {export.header(column): "test" if re.match("test_[A-Z]", column) else "other" for column in columns}
        if setting not in WORDED_COLUMNS:
            raise Unanswerable(f"there is no setting {setting}")
        worded = [export.words[column] for column in WORDED_COLUMNS[setting] if column in columns]
        return {word: meaning for words in worded for meaning, word in words.items()}


def _kind_of_codes(column):
    if re.fullmatch(r"diagnosis|(diagnosis|secondary)_(\d+|list|code)", column):
        return "diagnoses"
    return "procedures" if re.fullmatch(r"procedure_(\d+|code)", column) else "other"


def _bare(value):
    return value.strip().casefold().removesuffix(".0").lstrip("0")
