"""A disposition means the same by its code and by its words."""

import polars as pl
import pytest

from readmit.codes.dispositions import read_dispositions

UB04 = {
    "02": "Discharged/transferred to a short term general hospital for inpatient care",
    "04": "Discharged/transferred to a facility that provides custodial or supportive care",
    "05": "Discharged/transferred to a designated cancer center or children's hospital",
    "06": "Discharged/transferred to home under care of organized home health service organization",
    "09": "Admitted as an inpatient to this hospital",
    "21": "Discharged/transferred to court/law enforcement",
    "43": "Discharged/transferred to a federal health care facility",
    "51": "Hospice - medical facility",
    "61": "Discharged/transferred to a hospital-based Medicare approved swing bed",
    "62": "Discharged/transferred to an inpatient rehabilitation facility",
    "63": "Discharged/transferred to a Medicare certified long term care hospital",
    "65": "Discharged/transferred to a psychiatric hospital or psychiatric distinct part unit of a hospital",
    "66": "Discharged/transferred to a critical access hospital",
    "69": "Discharged/transferred to a designated disaster alternative care site",
    "70": "Discharged/transferred to another type of health care institution not defined elsewhere",
    "88": "Federal Healthcare Facility with a planned acute care hospital inpatient readmission",
}


@pytest.mark.parametrize("code", UB04)
def test_ub04_in_words(code):
    by_code, by_words = read_dispositions(pl.Series([code, UB04[code]]), ["ub04"], "here")
    assert by_words == by_code


def test_every_current_nhs_destination_is_known():
    codes = [19, 29, 30, 37, 40, 42, 48, 49, 50, 51, 52, 53, 55, 56, 66, 79, 84, 87, 88, 89, 98]
    assert not read_dispositions(pl.Series(codes), ["nhs"], "here").has_nulls()
