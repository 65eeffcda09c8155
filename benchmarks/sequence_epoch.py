"""One S-MTLR training epoch on full 200-token documents: the look-up form against the plain layers."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from timing import once

from readmit.features.inputs import Inputs
from readmit.features.timeline import Timeline
from readmit.models import SMTLR
from readmit.models.nets.encoders import CodeConvolution

CODES, LENGTH, PATIENTS = 3000, 200, 8192


def main():
    random = np.random.default_rng(0)
    share = 1 / np.arange(10, CODES + 10)
    code = random.choice(CODES, PATIENTS * 210, p=share / share.sum()).astype(np.int32)
    day, start, today = np.zeros(len(code), np.int32), np.arange(PATIENTS) * 210, np.zeros(PATIENTS, np.int32)
    arrays = {"code": code, "day": day, "known": day, "value": np.zeros(0, np.float32), "minute": np.zeros(0, np.int16)}
    arrays |= {"start": start, "end": start + 210, "admit": today, "discharge": today}
    timeline = Timeline.of([f"x:{i}" for i in range(CODES)], ("",), True, **arrays)
    X = replace(Inputs.of(random.normal(size=(PATIENTS, 10))), timeline=timeline)
    y = np.c_[random.integers(2, 700, PATIENTS), random.random(PATIENTS) < 0.3]

    def speed(batch, batches, epochs):
        """Patients a second, from the time that more epochs add to a fit."""
        model, rows = SMTLR(embeddings="random", batch_size=batch, min_count=1), batch * batches
        model.fit(X[:batch], y[:batch], tuned={"epochs": 1})
        one, more = (once(model.fit, X[:rows], y[:rows], tuned={"epochs": n}) for n in (1, 1 + epochs))
        return rows * epochs / (more - one)

    for batch, batches in ((256, 6), (512, 3), (1024, 2)):
        ours = speed(batch, PATIENTS // batch, 8)
        every_core = patch("readmit.models.nets.training._alone", nullcontext)
        with patch.object(CodeConvolution, "forward", CodeConvolution.plain), every_core:
            plain = speed(batch, batches, 1)
        print(f"S-MTLR epoch, batch {batch}: {ours:,.0f} against {plain:,.0f} patients/s, {ours / plain:.1f}x")


if __name__ == "__main__":
    main()
