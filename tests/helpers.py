"""Small inputs, written out by hand or drawn at random."""

import html
import re
from textwrap import dedent

import numpy as np
import polars as pl

import readmit
from readmit.features.encoding.documents import SPECIAL, Vocabulary
from readmit.scoring.new_data import source_for
from readmit.scoring.score import score

QUICK = {"report": {"later_period": False, "without_weather": False}}


def write(folder, **tables):
    """Each table as a CSV file, from indented text or a frame."""
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        text = table.write_csv() if isinstance(table, pl.DataFrame) else dedent(table).strip() + "\n"
        (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    return folder


def stays(*rows, columns=""):
    """Admissions from rows such as "A,01-05,01-09", with dates in 2020."""
    lines = [f"patient_id,admit,discharge{',' if columns else ''}{columns}"]
    for row in rows:
        cells = row.split(",")
        cells[1:3] = [f"2020-{day}" if day else "" for day in cells[1:3]]
        lines.append(",".join(cells))
    return "\n".join(lines)


def cohort(folder, admissions, settings=None, **tables):
    """The cohort of these tables, followed to the end of 2020 unless the settings say otherwise."""
    settings = dict(settings or {})
    settings["cohort"] = {"end": "2020-12-31"} | settings.get("cohort", {})
    return readmit.prepare(write(folder, admissions=admissions, **tables), settings).table()


def outcomes(table):
    return [
        (who, f"{day:%m-%d}", time, event)
        for who, day, time, event in table["patient_id", "discharge", "time", "event"].rows()
    ]


def subjects(rows=600, seed=0, signal=1.0, deaths=False):
    """A table with whole-day times whose hazard rises with `a` and falls in group "low"."""
    random = np.random.default_rng(seed)
    a, b, group = random.normal(size=rows), random.normal(size=rows), random.choice(["low", "high"], rows)
    waits = [
        random.uniform(20, 200, rows),
        random.exponential(90 * np.exp(-signal * (a - 0.7 * (group == "low")))),
        random.exponential(300 * np.exp(-signal * b)) if deaths else np.full(rows, np.inf),
    ]
    X = pl.DataFrame({"a": a, "b": b, "group": group})
    return X, pl.DataFrame({"time": np.ceil(np.min(waits, axis=0)), "event": np.argmin(waits, axis=0)})


def every_token(timeline, min_count=1):
    """A vocabulary for a few patients, whom the privacy rule would leave with none."""
    totals = timeline.token_totals()
    return Vocabulary([*SPECIAL, *totals.filter(pl.col("entries") >= min_count)["token"]])


def tables_of(folder):
    """The folder's CSV files as text, by name."""
    return {path.stem: pl.read_csv(path, infer_schema=False) for path in folder.glob("*.csv")}


def of_patients(tables, ids):
    theirs = pl.col("patient_id").is_in(list(ids))
    return {name: table.filter(theirs) if "patient_id" in table else table for name, table in tables.items()}


def page_text(path):
    page = re.sub(r"(?s)<(style|svg).*?</\1>", " ", path.read_text(encoding="utf-8"))
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def score_all(saved, folder):
    return score(saved, source_for(saved, folder).records())
