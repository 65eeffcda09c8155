from readmit.metrics import aalen_johansen


def test_the_report_gives_the_rate_and_says_it_is_simulated(finished_run):
    page, cohort = finished_run.report.read_text(encoding="utf-8"), finished_run.cohort
    assert f"{aalen_johansen(cohort['time'], cohort['event']).risk(30)[0]:.1%}" in page
    assert f"{cohort.height:,} discharges" in page
    assert "Simulated records" in page


def test_the_report_names_no_patient(finished_run):
    assert "P0000" not in finished_run.report.read_text(encoding="utf-8")
