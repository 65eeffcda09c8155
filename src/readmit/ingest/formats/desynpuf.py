"""Medicare's synthetic claims, DE-SynPUF, with every sample and claim type that the folder holds."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from readmit.core.log import Log
from readmit.core.settings import Study
from readmit.ingest.formats.published import coded, open_published
from readmit.ingest.parsing.files import FILE, ROW, table_files
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

DEFAULTS = {"simulated": True}

DIAGNOSES = [f"ICD9_DGNS_CD_{i}" for i in range(1, 11)]
SERVICES = [f"HCPCS_CD_{i}" for i in range(1, 46)]
ED_SERVICES = [str(code) for code in range(99281, 99286)]
# The later procedure columns mostly hold diagnosis codes.
PROCEDURE = "ICD9_PRCDR_CD_1"


def recognises(folder: Path) -> bool:
    return bool(_files(folder, "inpatient_claims"))


def read(folder: Path, study: Study) -> Tables:
    log, patient = Log(), pl.col("DESYNPUF_ID")

    def table(kind: str, columns: Sequence[str], section: str = "events") -> Table | None:
        paths = _files(folder, kind)
        return open_published(section, paths, ["DESYNPUF_ID", *columns], log) if paths else None

    stays = table("inpatient_claims", ["CLM_ADMSN_DT", "NCH_BENE_DSCHRG_DT", PROCEDURE, *DIAGNOSES], "admissions")
    assert stays is not None
    events = [
        coded(stays, patient, "NCH_BENE_DSCHRG_DT", "icd9", DIAGNOSES),
        coded(stays, patient, "NCH_BENE_DSCHRG_DT", "icd9proc", [PROCEDURE]),
    ]
    for kind, diagnoses, services in (("outpatient", DIAGNOSES, SERVICES), ("carrier", DIAGNOSES[:8], SERVICES[:13])):
        if claims := table(f"{kind}_claims", ["CLM_ID", "CLM_THRU_DT", *diagnoses, *services]):
            # A second segment continues its claim, and has no dates of its own.
            claims.cells = claims.cells.with_columns(pl.col("CLM_THRU_DT").max().over("CLM_ID"))
            in_ed = pl.any_horizontal(pl.col(services).is_in(ED_SERVICES))
            events += [
                coded(claims, patient, "CLM_THRU_DT", "icd9", diagnoses),
                coded(claims, patient, "CLM_THRU_DT", "hcpcs", services),
                coded(claims, patient, "CLM_THRU_DT", "visit", pl.when(in_ed).then(pl.lit("ED"))),
            ]
    if drugs := table("prescription_drug", ["SRVC_DT", "PROD_SRVC_ID"]):
        events.append(coded(drugs, patient, "SRVC_DT", "ndc", ["PROD_SRVC_ID"]))
    stays.cells = stays.cells.select(
        FILE,
        ROW,
        patient_id=patient,
        admit="CLM_ADMSN_DT",
        discharge="NCH_BENE_DSCHRG_DT",
        diagnosis=DIAGNOSES[0],
        diagnosis_system=pl.lit("icd9"),
    )

    # The yearly condition flags and payments describe the whole year, so they would give the future away.
    if people := table("beneficiary_summary", ["BENE_BIRTH_DT", "BENE_DEATH_DT", "BENE_SEX_IDENT_CD"], "patients"):
        # Only the month of a death is given. Its last day keeps every stay of that month before the death.
        died = pl.col("BENE_DEATH_DT").str.to_date("%Y%m%d", strict=False).dt.month_end()
        people.cells = people.cells.group_by(patient_id=patient).agg(
            pl.col(FILE, ROW).first(),
            sex=pl.col("BENE_SEX_IDENT_CD").min().replace({"1": "M", "2": "F"}),
            birth_date=pl.col("BENE_BIRTH_DT").min(),
            death_date=died.min(),
        )
    return Tables(stays, [people] if people else [], events)


def _files(folder: Path, kind: str) -> list[Path]:
    return [path for path in table_files(folder) if path.name.lower().startswith("de1_0") and kind in path.name.lower()]
