from helpers import write

import readmit


def test_an_export_reaches_a_right_cohort_after_its_questions(tmp_path, command):
    write(
        tmp_path,
        discharges="MRN,Adm Date,Dis Date,Discharge Status,DX1,Attending\n"
        "A,1/2/2020,3/2/2020,01,I50.9,X\nA,1/3/2020,4/3/2020,07,J44.9,Y",
        deaths="MRN,Date of Death\nA,2020-03-14",
        dispensing="MRN,Fill Date,ATC\nA,2020-01-15,C03CA01",
        clinic="MRN,Visit Date,Code\nA,2020-01-15,N18.4",
        staff="name,role\nX,doctor",
    )
    result = command("init", tmp_path)
    assert result.status == 0
    assert result.out.count("To settle") == 2
    toml = tmp_path / "study.toml"
    text = toml.read_text()
    assert 'columns.patient_id = "MRN"' in text
    assert '# Not used, as it looks like none of the four tables: "staff.csv"' in text
    for line in ('date_order = "dmy"', 'dispositions = "ub04"', "end = 2023"):
        text = text.replace(f"# {line}", line)
    toml.write_text(text)
    data = readmit.prepare(tmp_path)
    assert data.table()["time", "event", "charlson"].rows() == [(27, 1, 3), (10, 2, 4)]
    assert "atc:C03CA01" in data.X.timeline.names
    assert command("init", tmp_path).status == 2  # The edited file is the user's.


def test_clean_records_leave_nothing_to_settle(tmp_path, command):
    readmit.simulate(tmp_path / "records", 50)
    (tmp_path / "records" / "study.toml").unlink()
    before = readmit.prepare(tmp_path / "records").table()
    assert "To settle" not in command("init", tmp_path / "records").out
    assert readmit.prepare(tmp_path / "records").table().equals(before)


def test_one_table(tmp_path, command):
    command("init", write(tmp_path, trial="age,Time,Event\n50,3,1\n60,4,0") / "trial.csv")
    assert readmit.prepare(tmp_path).y.rows() == [(3, 1), (4, 0)]
