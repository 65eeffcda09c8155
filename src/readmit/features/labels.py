"""The computed features' names, in words."""

LABELS = {
    "age": "Age",
    "sex": "Sex",
    "length_of_stay": "Nights in hospital",
    "emergency": "Emergency admission",
    "planned": "Planned admission",
    "disposition": "Discharged to",
    "diagnosis": "Main diagnosis",
    "site": "Site",
    "charlson": "Charlson comorbidity score",
    "ed_visits": "Emergency visits in 6 months",
    "lace": "LACE score",
    "admissions_last_year": "Admissions in the past year",
    "hospital_days_last_year": "Nights in hospital in the past year",
    "days_since_last_discharge": "Days at home before this stay",
    "season": "Season",
    "max_temp": "Highest temperature",
    "min_temp": "Lowest temperature",
    "temp_range": "Temperature range",
}


def label(name: str) -> str:
    """A feature, or "feature: level", for a reader. The user's own columns only lose their underscores."""
    feature, colon, level = name.partition(": ")
    if feature.startswith("weather_"):
        return f"Weather: {feature.removeprefix('weather_')}"
    return LABELS.get(feature, feature.replace("_", " ")) + colon + level.replace("_", " ")
