"""The simulated stays. Each discharge's hazards are fixed on its day, so its true risk is known exactly."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from scipy import special

from readmit.core.arrays import Array, patient_day_key
from readmit.simulation.catalogue import ACUTE, ANTIBIOTIC, CHRONIC, CONDITION, INFECTION, MARKERS, WARNING_SIGNS
from readmit.simulation.community import FIRST_ADMISSION, LAST_DAY, Diary, People, Weather
from readmit.simulation.going_home import Fate, Hazards, draw_fate, record_care_at_home, true_risk
from readmit.simulation.laboratory import (
    CREATININE,
    HAEMOGLOBIN,
    Course,
    Laboratory,
    additive_effect,
    interacting_effect,
)

Mechanism = Literal["additive", "interacting"]

TRUTH_DAYS = (7, 14, 28)
LONG_AT_HOME_DAYS = 60  # So that warning signs before an admission say nothing of a return that the true risks cover.
MARKER_LASTS_DAYS = np.array([75, 120, 120, 200, 45, 300, 150])
"""Under the interacting mechanism, how long each of `MARKERS` matters."""


@dataclass(frozen=True)
class Stays:
    """One stay each for some patients.

    Attributes:
        chronic: Whether they have each of `CHRONIC`, shaped (stays, conditions).
        acute: The cause of each stay, as a place in `ACUTE`.
        severity: How ill they are, which is never recorded.
    """

    who: Array
    admit: Array
    discharge: Array
    age: Array
    chronic: Array
    acute: Array
    planned: Array
    severity: Array
    disposition: Array

    def has(self, code: str) -> Array:
        return self.chronic[:, CONDITION[code]]


class Hospital:
    def __init__(
        self, people: People, weather: Weather, mechanism: Mechanism, random: np.random.Generator, diary: Diary
    ) -> None:
        self.people, self.weather, self.mechanism = people, weather, mechanism
        self.random, self.diary = random, diary
        # Each marker's patients and days, sorted for a binary search. The -1 is there for a search that finds none.
        self.marker_days = [np.r_[-1, np.sort(patient_day_key(who, day))] for who, day in people.markers]
        self.laboratory = Laboratory(people, random)
        self.died = np.full(len(people.born), np.inf)

    def stays(self) -> pl.DataFrame:
        """Simulates everybody's first stay, then the second of those who come back, and so on."""
        who = np.arange(len(self.died))
        admit = self.random.integers(FIRST_ADMISSION, LAST_DAY + 1, len(who))
        home_since = np.zeros(len(who), int)
        tables = []
        while len(who):
            stays = self._admit(who, admit)
            table, back = self._follow(stays, home_since)
            tables.append(table)
            again = back <= LAST_DAY
            who, admit, home_since = who[again], back[again].astype(int), stays.discharge[again]
        return pl.concat(tables)

    def _admit(self, who: Array, admit: Array) -> Stays:
        """Draws each stay's cause, length and disposition."""
        people, random, count = self.people, self.random, len(who)
        age, frailty = (admit - people.born[who]) / 365.25, people.frailty[who]
        chronic = people.onset[who] <= admit[:, None]
        odds = np.empty((len(ACUTE), count))
        for i, cause in enumerate(ACUTE):
            odds[i] = cause.share + (0.2 * chronic[:, CONDITION[cause.follows]] if cause.follows else 0)
        acute = (np.log(odds) + random.gumbel(size=odds.shape)).argmax(axis=0)  # A draw in proportion to the odds.
        planned = np.array([cause.planned for cause in ACUTE])[acute]
        severity = random.normal(size=count)
        usual_nights = np.array([cause.nights for cause in ACUTE])[acute]
        times_usual = np.exp(0.3 * severity + 0.1 * frailty + random.normal(-0.15, 0.4, count))
        nights = (usual_nights * times_usual).round().astype(int)
        chances = {
            "died": special.expit(-4.3 + 0.6 * severity + 0.04 * (age - 70) + 0.3 * frailty - 2 * planned),
            "transfer": 0.008,
            "against_advice": 0.012,
            "hospice": special.expit(-4.8 + 0.05 * (age - 70) + 2 * chronic[:, CONDITION["C34.10"]]),
            "facility": special.expit(-2.4 + 0.06 * (age - 70) + 0.06 * nights),
            "home_care": special.expit(-1.6 + 0.04 * (age - 70) + 0.4 * frailty),
        }
        disposition = np.select([random.random(count) < chance for chance in chances.values()], list(chances), "home")
        return Stays(who, admit, admit + nights, age, chronic, acute, planned, severity, disposition)

    def _follow(self, stays: Stays, home_since: Array) -> tuple[pl.DataFrame, Array]:
        """Records the stays and what follows them. Returns their table, and the day on which each patient is back."""
        self._code(stays)
        unstable = self._warning_signs(stays, home_since)
        untreated = self._infections(stays)
        course = self.laboratory.stays(stays.who, stays.admit, stays.discharge)
        hazards = self._hazards(stays, course, unstable, untreated)
        fate = draw_fate(hazards, self.random)
        fate = fate._replace(death=np.where(stays.disposition == "died", 0, fate.death))
        interacting = self.mechanism == "interacting"
        record_care_at_home(stays.who, stays.discharge, fate, stays.chronic, interacting, self.diary, self.laboratory)
        dies_first = fate.death < fate.back
        self.died[stays.who] = np.where(dies_first, stays.discharge + fate.death, np.inf)
        back = np.where(dies_first, np.inf, stays.discharge + fate.back)
        return self._table(stays, course, hazards, fate), back

    def _table(self, stays: Stays, course: Course, hazards: Hazards, fate: Fate) -> pl.DataFrame:
        haemoglobin = self.laboratory.level(stays.who, HAEMOGLOBIN, course.on_admission)
        creatinine = self.laboratory.level(stays.who, CREATININE, course.on_admission)
        is_unmeasured = self.random.random(len(stays.who)) < 0.08
        columns = {
            "patient": stays.who,
            "admit": stays.admit,
            "discharge": stays.discharge,
            "disposition": stays.disposition,
            "emergency": (~stays.planned).astype(int),
            "planned": stays.planned.astype(int),
            "diagnosis": np.array([cause.code for cause in ACUTE])[stays.acute],
            "site": self.people.site[stays.who],
            "haemoglobin": haemoglobin.round(1),
            "creatinine": np.where(is_unmeasured, np.nan, creatinine.round(2)),
            "risk_30": true_risk(hazards, fate, 0),
        }
        days_at_home = np.minimum(fate.back, fate.death)
        for day in TRUTH_DAYS:
            columns[f"risk_30_day_{day}"] = np.where(day < days_at_home, true_risk(hazards, fate, day), np.nan)
        return pl.DataFrame(columns)

    def _hazards(self, stays: Stays, course: Course, unstable: Array, untreated: Array) -> Hazards:
        """Sums the effects on the log hazard: the `lasting` ones of the patient, and the `passing` ones of the stay."""
        who, age, in_hospice = stays.who, stays.age, stays.disposition == "hospice"
        lasting = (
            stays.chronic @ [condition.effect for condition in CHRONIC]
            + 0.008 * (age - 70)
            + 0.25 * self.people.frailty[who]
            + 0.15 * self.people.alone[who]
        )
        feels_the_weather = stays.has("I50.9") | stays.has("J44.9") | (age > 80)
        is_additive = self.mechanism == "additive"
        passing = (
            np.array([cause.effect for cause in ACUTE])[stays.acute]
            + 0.2 * stays.severity
            + 0.6 * (stays.disposition == "against_advice")
            - 1.5 * in_hospice
            + self._weather_effect(stays.discharge) * feels_the_weather
            + self._history_effect(stays, unstable, untreated)
            + (additive_effect(course) if is_additive else interacting_effect(course, stays.chronic, age))
        )
        relative_hazard = np.exp(np.minimum(lasting + passing, 4))
        return Hazards(
            early=0.017 * relative_hazard,
            decline=0.04 * relative_hazard,
            late=0.00022 * np.exp(lasting + 0.3 * passing),
            dying=0.00005 * np.exp(0.06 * (age - 70) + lasting + 0.2 * stays.severity) + 0.03 * in_hospice,
        )

    def _history_effect(self, stays: Stays, unstable: Array, untreated: Array) -> Array:
        """Returns the effect of what only the codes show: how recent things are, what has stopped, what came first."""
        who, age = stays.who, stays.age
        lapsed = stays.chronic & (self.people.stops[who] < stays.discharge[:, None] - 60)
        now = patient_day_key(who, stays.discharge)
        # A patient who has never had a marker finds another's, which then seems millions of days ago.
        days_ago = np.stack([now - days[np.searchsorted(days, now, side="right") - 1] for days in self.marker_days])
        if self.mechanism == "additive":
            recent = sum(marker.effect * np.exp(-days_ago[i] / marker.fades_in) for i, marker in enumerate(MARKERS))
            return recent + lapsed @ [condition.lapse for condition in CHRONIC] + 0.9 * unstable + 0.9 * untreated
        # Here little matters alone: risks come from combinations, and end abruptly.
        steroid, opioid, sedative, fall, sodium, weight, counselled = days_ago < MARKER_LASTS_DAYS[:, None]
        diabetes = stays.has("E11.9") | stays.has("E11.22")
        return (
            1.5 * (steroid & (diabetes | stays.has("I50.9")))
            + 1.2 * (opioid & (sedative | stays.has("J44.9") | (age > 78)))
            + 1.3 * (fall & (stays.has("I48.91") | self.people.alone[who]))
            + 1.1 * sodium
            + 0.8 * (weight & (age > 65))
            + 0.9 * (lapsed.any(axis=1) & ~counselled)
            + unstable * np.where(stays.chronic.sum(axis=1) >= 2, 1.1, 0.2)
            + untreated * np.where(age > 65, 1.2, 0.3)
            - 0.4
        )

    def _weather_effect(self, discharge: Array) -> Array:
        """Returns the effect of heat or cold in the week before the discharge."""
        week = np.clip(discharge[:, None] - np.arange(7), 0, LAST_DAY)
        hottest, coldest = self.weather.highest[week].max(axis=1), self.weather.lowest[week].min(axis=1)
        return 0.07 * np.maximum(hottest - 29, 0) + 0.05 * np.maximum(-4 - coldest, 0)

    def _code(self, stays: Stays) -> None:
        """Records each stay's ED visit, diagnosis and procedure, and most of its patient's chronic conditions."""
        add, random = self.diary.add, self.random
        who, admit, discharge = stays.who, stays.admit, stays.discharge
        through_ed = ~stays.planned & (random.random(len(who)) < 0.9)
        add(who[through_ed], admit[through_ed], "visit", "ED")
        for i, cause in enumerate(ACUTE):
            has_cause = stays.acute == i
            add(who[has_cause], discharge[has_cause], "icd10", cause.code)
            if cause.procedure:
                done = has_cause & (random.random(len(who)) < (1 if cause.planned else 0.5))
                add(who[done], np.minimum(admit + 1, discharge)[done], "icd10pcs", cause.procedure)
        for i, condition in enumerate(CHRONIC):
            coded = stays.chronic[:, i] & (random.random(len(who)) < 0.7)
            add(who[coded], discharge[coded], "icd10", condition.code)

    def _warning_signs(self, stays: Stays, home_since: Array) -> Array:
        """Records a burst of symptoms before a fifth of the admissions after long at home, and returns which."""
        who, admit = stays.who, stays.admit
        long_at_home = admit - home_since > LONG_AT_HOME_DAYS
        unstable = long_at_home & (self.random.random(len(who)) < 0.2)
        for code in WARNING_SIGNS:
            row = np.repeat(np.arange(len(who)), self.random.poisson(long_at_home * np.where(unstable, 0.8, 0.04)))
            self.diary.add(who[row], admit[row] - self.random.integers(1, 22, len(row)), "icd10", code)
        return unstable

    def _infections(self, stays: Stays) -> Array:
        """Records infections and their antibiotics. Returns where the infection was found after the antibiotic."""
        who, admit, discharge = stays.who, stays.admit, stays.discharge
        infected = (self.random.random(len(who)) < 0.35) & (discharge - admit >= 2)
        untreated = infected & (self.random.random(len(who)) < 0.4)
        first = admit + (self.random.random(len(who)) * (discharge - admit - 1)).astype(int)
        self.diary.add(who[infected], (first + untreated)[infected], "icd10", INFECTION)
        self.diary.add(who[infected], (first + ~untreated)[infected], "atc", ANTIBIOTIC)
        return untreated
