"""MIMIC-IV and DE-SynPUF: small files in their layouts, and the public ones."""

import pytest
from helpers import every_token, write
from pytest import approx

import readmit
from readmit.ingest.source import find_source

PAPERS_RULES = {"cohort": {"rules": "smtlr"}}


def document(data, row):
    vocabulary = every_token(data.X.timeline)
    return [vocabulary.tokens[number] for number in vocabulary.documents(data.X.timeline)[row] if number]


def test_mimic(tmp_path):
    write(
        tmp_path / "hosp",
        admissions="""
            subject_id,hadm_id,admittime,dischtime,admission_type,discharge_location,insurance,marital_status,edregtime,hospital_expire_flag
            1,10,2150-01-01 10:00:00,2150-01-04 10:00:00,EW EMER.,REHAB,Other,,2150-01-01 05:00:00,0
            1,11,2152-01-01 10:00:00,2152-01-02 10:00:00,ELECTIVE,,Other,,,0
            1,12,2152-01-20 10:00:00,2152-01-22 10:00:00,URGENT,,Other,,,1""",
        patients="subject_id,gender,anchor_age,anchor_year,dod\n1,F,60,2149,",
        diagnoses_icd="subject_id,hadm_id,seq_num,icd_code,icd_version\n1,10,1,V420  ,9\n1,11,1,I509,10",
        prescriptions="subject_id,starttime,drug,dose\n1,2150-01-02 10:00:00,Heparin,5",
        chartevents="never read",
    )
    data = readmit.prepare(tmp_path)
    assert data.table()["time", "event", "age", "emergency", "planned", "charlson"].rows() == [
        (365, 0, 61, 1, 0, 2),
        (18, 1, 63, 0, 1, 3),
    ]
    assert document(data, 0) == ["visit:ED", "admission:EMERGENCY", "drug:HEPARIN", "icd9:V42", "discharge:FACILITY"]


def test_desynpuf(tmp_path):
    diagnoses = ",".join(f"ICD9_DGNS_CD_{i}" for i in range(1, 11))
    claims = f"DESYNPUF_ID,CLM_ADMSN_DT,NCH_BENE_DSCHRG_DT,ICD9_PRCDR_CD_1,{diagnoses}\n"
    people = "DESYNPUF_ID,BENE_BIRTH_DT,BENE_DEATH_DT,BENE_SEX_IDENT_CD,SP_CHF\n"
    files = {
        "DE1_0_2008_to_2010_Inpatient_Claims_Sample_1": claims + "A,20090301,20090310,3961,4280,5853,,,,,,,,",
        "DE1_0_2009_Beneficiary_Summary_File_Sample_1": people + "A,19400101,20090301,2,1",
    }
    data = readmit.prepare(write(tmp_path, **files), {"cohort": {"end": "2010-12-31"}})
    assert data.table()["time", "event", "sex", "charlson"].rows() == [(21, 2, "F", 3)]
    assert "SP_CHF" not in data.table().columns
    assert "icd9proc:396" in document(data, 0)


def test_the_mimic_demo(public_data, tmp_path):
    models = "lace,smtlr:embeddings=random"
    cohort = readmit.run(public_data / "mimic-iv-demo", tmp_path / "run", models=models, settings=PAPERS_RULES).cohort
    assert (cohort.height, cohort.filter(cohort["time"] <= 30, event=1).height) == (253, 47)


@pytest.mark.parametrize(
    ("name", "systems"),
    [("desynpuf", {"icd9", "icd9proc"}), ("desynpuf-all-claims", {"icd9", "hcpcs", "ndc", "visit"})],
)
def test_public_desynpuf(public_data, name, systems):
    data = readmit.prepare(public_data / name, PAPERS_RULES)
    assert systems <= {code.split(":")[0] for code in data.X.timeline.names}
    if name == "desynpuf":
        assert (len(data.X), ((data.outcome.event == 1) & (data.outcome.time <= 30)).sum()) == approx(
            (66_181, 6_231), rel=0.001
        )


def test_the_mimic_iii_demo(public_data):
    table = readmit.prepare(public_data / "mimic-iii-demo").table()
    assert (table.height, table["age"].max(), table["diagnosis"].null_count()) == (88, 90, 0)


def test_synthea(tmp_path):
    encounters = """
        Id,START,STOP,PATIENT,ORGANIZATION,ENCOUNTERCLASS,REASONCODE,TOTAL_CLAIM_COST
        e1,2020-03-01T10:00:00Z,2020-03-05T10:00:00Z,p1,o1,inpatient,88805009,900
        e2,2020-03-05T10:00:00Z,2020-03-25T10:00:00Z,p1,o2,snf,,900
        e3,2020-04-01T10:00:00Z,2020-04-01T11:00:00Z,p1,o1,emergency,,900
        e4,2020-05-01T10:00:00Z,2020-05-02T10:00:00Z,p1,o1,inpatient,,900"""
    patients = "Id,BIRTHDATE,DEATHDATE,FIRST,GENDER,HEALTHCARE_EXPENSES\np1,1950-01-01,2020-06-01,Ann,F,5000"
    conditions = "START,STOP,PATIENT,CODE\n2020-03-01,,p1,44054006"
    folder = write(tmp_path, encounters=encounters, patients=patients, conditions=conditions)
    data = readmit.prepare(folder, {"cohort": {"end": "2020-12-31"}})
    assert data.table()["time", "event", "ed_visits"].rows() == [(57, 1, 0), (30, 2, 1)]
    assert ("snomed:44054006" in data.X.timeline.names, data.study.simulated) == (True, True)
    assert not {"FIRST", "HEALTHCARE_EXPENSES", "TOTAL_CLAIM_COST"} & set(data.table().columns)


def test_mimic_has_some_results_only_in_the_comments(tmp_path):
    comments = [
        "NEG.",
        "<0.01.  Over 0.10 suggests an infarct.",
        "1+*.",
        "VERY LOW.",
        "Estimated from age and sex.",
        "___",
    ]
    results = [f"1,{item},2150-01-02 10:00:00,,,,{comment}" for item, comment in enumerate(comments)]
    write(
        tmp_path,
        admissions="subject_id,hadm_id,admittime,dischtime,admission_type,discharge_location,insurance,marital_status,"
        "edregtime,hospital_expire_flag\n1,10,2150-01-01 10:00:00,2150-01-04 10:00:00,URGENT,HOME,,,,0",
        patients="subject_id,gender,anchor_age,anchor_year,dod\n1,F,60,2149,",
        diagnoses_icd="subject_id,hadm_id,seq_num,icd_code,icd_version\n1,10,1,I509,10",
        labevents="\n".join(["subject_id,itemid,charttime,value,valuenum,valueuom,comments", *results]),
    )
    read = find_source(tmp_path).records().measurements.collect()
    assert dict(read["code", "word"].rows()) == {"0": "negative", "1": "below the limit", "2": "1+", "3": "very low"}
