"""Medicare's synthetic claims, DE-SynPUF, with every sample and claim type that the folder holds."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from readmit.core.settings import FileSettings, Study
from readmit.ingest.formats.published import Published, coded, events_of
from readmit.ingest.parsing.files import table_files
from readmit.ingest.parsing.parts import FILE, ROW
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

DEFAULTS = {"simulated": True}

PATIENT, DISCHARGE = "DESYNPUF_ID", "NCH_BENE_DSCHRG_DT"
DIAGNOSES = [f"ICD9_DGNS_CD_{i}" for i in range(1, 11)]
SERVICES = [f"HCPCS_CD_{i}" for i in range(1, 46)]
ED_SERVICES = [str(code) for code in range(99281, 99286)]
# The later procedure columns mostly hold diagnosis codes.
PROCEDURE, SITE = "ICD9_PRCDR_CD_1", "PRVDR_NUM"


def recognises(folder: Path) -> bool:
    return bool(_files(folder, "inpatient_claims"))


def read(folder: Path, study: Study) -> Tables:
    published = Published(study)
    columns = " ".join([PATIENT, PROCEDURE, *DIAGNOSES])
    files = _files(folder, "inpatient_claims")
    claims = published.files("admissions", files, columns, dates=f"CLM_ADMSN_DT {DISCHARGE}", optional=SITE)
    stays = claims.cells.select(
        FILE,
        ROW,
        SITE,
        patient_id=PATIENT,
        admit="CLM_ADMSN_DT",
        discharge=DISCHARGE,
        diagnosis=DIAGNOSES[0],
        diagnosis_system=pl.lit("icd9"),
    )
    summaries = _files(folder, "beneficiary_summary")
    return Tables(
        published.admissions(claims.name, stays, {}),
        [_patients(published, summaries)] if summaries else [],
        _events(folder, published, claims),
    )


def _patients(published: Published, files: list[Path]) -> Table:
    """Read the patients. The yearly condition flags and payments would give the future away, so they are not used."""
    years = published.files("patients", files, f"{PATIENT} BENE_SEX_IDENT_CD", "BENE_BIRTH_DT BENE_DEATH_DT")
    people = years.cells.group_by(patient_id=PATIENT).agg(
        pl.col(FILE, ROW).first(),
        sex=pl.col("BENE_SEX_IDENT_CD").min().replace({"1": "M", "2": "F"}),
        birth_date=pl.col("BENE_BIRTH_DT").min(),
        # Only the month of a death is given. Its last day keeps every stay of that month before the death.
        death_date=pl.col("BENE_DEATH_DT").min().dt.month_end(),
    )
    return Table("patients", years.name, people, FileSettings(), published.log)


def _events(folder: Path, published: Published, stays: Table) -> Iterator[Table]:
    at_discharge = {"patient_id": PATIENT, "date": DISCHARGE}
    yield events_of(stays, lambda cells: coded(cells, "icd9", DIAGNOSES, **at_discharge))
    yield events_of(stays, lambda cells: coded(cells, "icd9proc", [PROCEDURE], **at_discharge))
    for kind, diagnoses, services in (("outpatient", DIAGNOSES, SERVICES), ("carrier", DIAGNOSES[:8], SERVICES[:13])):
        if files := _files(folder, f"{kind}_claims"):
            columns = " ".join([PATIENT, "CLM_ID", *diagnoses, *services])
            claims = published.files("events", files, columns, dates="CLM_THRU_DT")
            yield events_of(claims, partial(_events_of_claims, diagnoses, services))
    if files := _files(folder, "prescription_drug"):
        drugs = published.files("events", files, f"{PATIENT} PROD_SRVC_ID", "SRVC_DT")
        yield events_of(drugs, lambda cells: coded(cells, "ndc", ["PROD_SRVC_ID"], patient_id=PATIENT, date="SRVC_DT"))


def _events_of_claims(diagnoses: list[str], services: list[str], claims: pl.DataFrame) -> pl.DataFrame:
    """Return the claims' diagnoses, services and ED visits. A claim's second segment takes the date of its first."""
    claims = claims.with_columns(pl.col("CLM_THRU_DT").max().over("CLM_ID"))
    ed_visit = pl.when(pl.any_horizontal(pl.col(services).is_in(ED_SERVICES))).then(pl.lit("ED"))
    kinds: dict[str, list[str] | pl.Expr] = {"icd9": diagnoses, "hcpcs": services, "visit": ed_visit}
    return pl.concat(
        coded(claims, system, codes, patient_id=PATIENT, date="CLM_THRU_DT") for system, codes in kinds.items()
    )


def _files(folder: Path, kind: str) -> list[Path]:
    return [path for path in table_files(folder) if path.name.lower().startswith("de1_0") and kind in path.name.lower()]
