"""The simulated stays. Each discharge's hazards are fixed on its day, so its true risk is known exactly."""

from typing import Literal

import numpy as np
import polars as pl
from scipy import special

from readmit.core.arrays import Array, packed
from readmit.simulation.catalogue import ACUTE, ANTIBIOTIC, CHRONIC, CONDITION, INFECTION, MARKERS, WARNING_SIGNS
from readmit.simulation.community import FIRST_ADMISSION, LAST_DAY, Diary, People
from readmit.simulation.going_home import Hazards, draw_fate, record_care_at_home, true_risk
from readmit.simulation.laboratory import CREATININE, HAEMOGLOBIN, Laboratory, additive_effect, interacting_effect

Mechanism = Literal["additive", "interacting"]

TRUTH_DAYS = (7, 14, 28)
LONG_AT_HOME_DAYS = 60  # So that a slide says nothing of a return that the true risks cover.


class Hospital:
    def __init__(
        self,
        people: People,
        weather: tuple[Array, Array],
        mechanism: Mechanism,
        random: np.random.Generator,
        diary: Diary,
    ) -> None:
        self.people, self.weather, self.mechanism, self.random, self.diary = (people, weather, mechanism, random, diary)
        self.marker_days = [np.r_[-1, np.sort(packed(who, day))] for who, day in people.markers]
        self.laboratory = Laboratory(people, random)
        self.died = np.full(len(people.born), np.inf)

    def stays(self) -> pl.DataFrame:
        """Everybody's first stay, then the second of those who come back, and so on."""
        who = np.arange(len(self.died))
        admit = self.random.integers(FIRST_ADMISSION, LAST_DAY + 1, len(who))
        home_since = np.zeros(len(who), int)
        rounds = []
        while len(who):
            stays, back = self._round(who, admit, home_since)
            rounds.append(stays)
            again = back <= LAST_DAY
            who, admit, home_since = who[again], back[again].astype(int), stays["discharge"].to_numpy()[again]
        return pl.concat(rounds)

    def _round(self, who: Array, admit: Array, home_since: Array) -> tuple[pl.DataFrame, Array]:
        people, random, count = self.people, self.random, len(who)
        age, frailty = (admit - people.born[who]) / 365.25, people.frailty[who]
        has = people.onset[who] <= admit[:, None]
        odds = np.stack(
            [a.share + 0.2 * has[:, CONDITION[a.follows]] if a.follows else np.full(count, a.share) for a in ACUTE]
        )
        acute = (np.log(odds) + random.gumbel(size=odds.shape)).argmax(axis=0)
        planned = np.array([a.planned for a in ACUTE])[acute]
        severity = random.normal(size=count)  # never recorded
        usual = np.array([a.nights for a in ACUTE])[acute]
        nights = (usual * np.exp(0.3 * severity + 0.1 * frailty + random.normal(-0.15, 0.4, count))).round().astype(int)
        discharge = admit + nights
        chances = {
            "died": special.expit(-4.3 + 0.6 * severity + 0.04 * (age - 70) + 0.3 * frailty - 2 * planned),
            "transfer": 0.008,
            "against_advice": 0.012,
            "hospice": special.expit(-4.8 + 0.05 * (age - 70) + 2 * has[:, CONDITION["C34.10"]]),
            "facility": special.expit(-2.4 + 0.06 * (age - 70) + 0.06 * nights),
            "home_care": special.expit(-1.6 + 0.04 * (age - 70) + 0.4 * frailty),
        }
        disposition = np.select([random.random(count) < chance for chance in chances.values()], list(chances), "home")

        self._code_stay(who, admit, discharge, acute, has, planned)
        unstable = self._warning_signs(who, admit, home_since)
        untreated = self._infections(who, admit, discharge)
        lapsed = has & (people.stops[who] < discharge[:, None] - 60)
        course = self.laboratory.stays(who, admit, discharge)
        lasting = (
            has @ [condition.effect for condition in CHRONIC]
            + 0.008 * (age - 70)
            + 0.25 * frailty
            + 0.15 * people.alone[who]
        )
        passing = (
            np.array([a.effect for a in ACUTE])[acute]
            + 0.2 * severity
            + 0.6 * (disposition == "against_advice")
            - 1.5 * (disposition == "hospice")
            + self._strain(discharge) * (has[:, CONDITION["I50.9"]] | has[:, CONDITION["J44.9"]] | (age > 80))
            + self._history_effect(who, discharge, age, has, lapsed, unstable, untreated)
            + (additive_effect(course) if self.mechanism == "additive" else interacting_effect(course, has, age))
        )
        hazards = Hazards(
            early=0.017 * np.exp(np.minimum(lasting + passing, 4)),
            decline=0.04 * np.exp(np.minimum(lasting + passing, 4)),
            late=0.00022 * np.exp(lasting + 0.3 * passing),
            dying=0.00005 * np.exp(0.06 * (age - 70) + lasting + 0.2 * severity) + 0.03 * (disposition == "hospice"),
        )
        fate = draw_fate(hazards, random)
        fate = fate._replace(death=np.where(disposition == "died", 0, fate.death))
        record_care_at_home(who, discharge, fate, has, self.mechanism == "interacting", self.diary, self.laboratory)
        back, death = discharge + fate.back, discharge + fate.death
        self.died[who] = np.where(death < back, death, np.inf)
        haemoglobin, creatinine = (
            self.laboratory.level(who, each, course.on_admission) for each in (HAEMOGLOBIN, CREATININE)
        )
        at_home_for = np.minimum(fate.back, fate.death)
        stays = pl.DataFrame(
            {
                "patient": who,
                "admit": admit,
                "discharge": discharge,
                "disposition": disposition,
                "emergency": (~planned).astype(int),
                "planned": planned.astype(int),
                "diagnosis": np.array([a.code for a in ACUTE])[acute],
                "site": people.site[who],
                "haemoglobin": haemoglobin.round(1),
                "creatinine": np.where(random.random(count) < 0.08, np.nan, creatinine.round(2)),
                "risk_30": true_risk(hazards, fate, 0),
                **{
                    f"risk_30_day_{day}": np.where(day < at_home_for, true_risk(hazards, fate, day), np.nan)
                    for day in TRUTH_DAYS
                },
            }
        )
        return stays, np.where(death < back, np.inf, back)

    def _history_effect(
        self, who: Array, day: Array, age: Array, has: Array, lapsed: Array, unstable: Array, untreated: Array
    ) -> Array:
        """What only the coded history shows: how recent things are, what has stopped, and what came first."""
        now = packed(who, day)
        ago = np.stack([now - days[np.searchsorted(days, now, side="right") - 1] for days in self.marker_days])
        if self.mechanism == "additive":
            recent = sum(m.effect * np.exp(-days / m.fades_in) for m, days in zip(MARKERS, ago, strict=True))
            return recent + lapsed @ [condition.lapse for condition in CHRONIC] + 0.9 * unstable + 0.9 * untreated
        # Here little matters alone: risks come from combinations, and end abruptly.
        steroid, opioid, sedative, fall, sodium, weight, counselled = ago < np.c_[[75, 120, 120, 200, 45, 300, 150]]
        diabetes = has[:, CONDITION["E11.9"]] | has[:, CONDITION["E11.22"]]
        return (
            1.5 * (steroid & (diabetes | has[:, CONDITION["I50.9"]]))
            + 1.2 * (opioid & (sedative | has[:, CONDITION["J44.9"]] | (age > 78)))
            + 1.3 * (fall & (has[:, CONDITION["I48.91"]] | self.people.alone[who]))
            + 1.1 * sodium
            + 0.8 * (weight & (age > 65))
            + 0.9 * (lapsed.any(axis=1) & ~counselled)
            + unstable * np.where(has.sum(axis=1) >= 2, 1.1, 0.2)
            + untreated * np.where(age > 65, 1.2, 0.3)
            - 0.4
        )

    def _strain(self, day: Array) -> Array:
        """Heat or cold in the week before the discharge."""
        week = np.clip(day[:, None] - np.arange(7), 0, LAST_DAY)
        hottest, coldest = self.weather[0][week].max(axis=1), self.weather[1][week].min(axis=1)
        return 0.07 * np.maximum(hottest - 29, 0) + 0.05 * np.maximum(-4 - coldest, 0)

    def _code_stay(self, who: Array, admit: Array, discharge: Array, acute: Array, has: Array, planned: Array) -> None:
        add, random = self.diary.add, self.random
        through_ed = ~planned & (random.random(len(who)) < 0.9)
        add(who[through_ed], admit[through_ed], "visit", "ED")
        for i, kind in enumerate(ACUTE):
            add(who[acute == i], discharge[acute == i], "icd10", kind.code)
            if kind.procedure:
                done = (acute == i) & (random.random(len(who)) < (1 if kind.planned else 0.5))
                add(who[done], np.minimum(admit + 1, discharge)[done], "icd10pcs", kind.procedure)
        for i, condition in enumerate(CHRONIC):
            coded = has[:, i] & (random.random(len(who)) < 0.7)
            add(who[coded], discharge[coded], "icd10", condition.code)

    def _warning_signs(self, who: Array, admit: Array, home_since: Array) -> Array:
        """A fifth of admissions from a long time at home end a slide, which shows as a burst of visits before them."""
        long_at_home = admit - home_since > LONG_AT_HOME_DAYS
        unstable = long_at_home & (self.random.random(len(who)) < 0.2)
        for code in WARNING_SIGNS:
            row = np.repeat(np.arange(len(who)), self.random.poisson(long_at_home * np.where(unstable, 0.8, 0.04)))
            self.diary.add(who[row], admit[row] - self.random.integers(1, 22, len(row)), "icd10", code)
        return unstable

    def _infections(self, who: Array, admit: Array, discharge: Array) -> Array:
        """Whether an infection was found after its antibiotic, not before."""
        infected = (self.random.random(len(who)) < 0.35) & (discharge - admit >= 2)
        untreated = infected & (self.random.random(len(who)) < 0.4)
        first = admit + (self.random.random(len(who)) * (discharge - admit - 1)).astype(int)
        self.diary.add(who[infected], (first + untreated)[infected], "icd10", INFECTION)
        self.diary.add(who[infected], (first + ~untreated)[infected], "atc", ANTIBIOTIC)
        return untreated
