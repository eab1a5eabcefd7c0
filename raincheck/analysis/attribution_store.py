"""Each sample's attributions: how they are worked out, kept on disk and averaged."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from db.support.errors import UserError
from db.support.scores import ratio
from raincheck.analysis import geometry
from raincheck.data.dataset import Sample
from raincheck.errors import refuse_newer
from raincheck.model.experiment import Experiment
from raincheck.storage import digest, read_arrays, read_json, write_arrays

FORMAT = 1
RESULT = "attribution.json"

Arrays = dict[str, np.ndarray]


class AttributionStore:
    """The stored attributions of one model from one baseline, at one setting of steps."""

    def __init__(self, experiment: Experiment, baseline: list[float], steps: int | None) -> None:
        self.experiment, self.steps = experiment, steps
        self.baseline = np.array(baseline, np.float32)
        self.folder = experiment.results / f"attributions-{digest(baseline, steps)[:8]}"

    @classmethod
    def latest(cls, experiment: Experiment) -> tuple["AttributionStore", dict[str, Any]]:
        """The store of this model's last finished run, and that run's findings."""
        if not (path := experiment.results / RESULT).exists():
            raise UserError(
                f"{experiment.name} has no attributions on this dataset yet. Run `raincheck "
                "attribute` first, with the same model and folder for results."
            )
        found = read_json(path)
        refuse_newer(found, known=FORMAT, what=str(path))
        return cls(experiment, found["baseline"], found.get("steps", found["steps_asked"])), found

    def record(self, number: int) -> Path:
        return self.folder / f"{number}.npz"

    def explain(self, number: int) -> None:
        """Store every segment's totals, and the map of one wet segment's influence."""
        from raincheck.gradients import segment_totals

        experiment = self.experiment
        sample = experiment.dataset.sample(number)
        baseline = sample.baseline(self.baseline)
        predicted, at_baseline = experiment.predict(np.stack([sample.x, baseline]))
        totals = segment_totals(
            experiment.model, sample.x, baseline, label=sample.rain, steps=self.steps
        )
        row, col = geometry.wettest_segment(predicted)
        region = geometry.region_of(predicted.shape, row, col, row, col)
        maps = self.maps(number, region, of_error=False, steps=self.steps)
        record = {
            "prediction": totals.prediction,
            "error": totals.error,
            "gap": totals.gap,
            "steps": totals.steps,
            "predicted": predicted.astype(np.float32),
            "at_baseline": at_baseline.astype(np.float32),
            "influence": geometry.centred(abs(maps.prediction).sum(-1), (row, col)),
        }
        write_arrays(self.record(number), record)

    def maps(
        self,
        number: int,
        region: np.ndarray,
        *,
        of_error: bool,
        steps: int | None,
        on_progress: Any = None,
    ) -> Any:
        """One sample's saliency maps for a region."""
        from raincheck.gradients import attribute

        sample = self.experiment.dataset.sample(number)
        return attribute(
            self.experiment.model,
            sample.x,
            sample.baseline(self.baseline),
            label=sample.rain if of_error else None,
            region=region,
            steps=steps,
            on_progress=on_progress,
        )

    def read(self, number: int) -> Arrays:
        """An explained sample: its record, its `x` and `rain`, and the sums of `segment_sums`."""
        record, sample = read_arrays(self.record(number)), self.experiment.dataset.sample(number)
        if "at_baseline" not in record:  # Releases before 0.3.0 did not store it.
            baseline = sample.baseline(self.baseline)
            (record["at_baseline"],) = self.experiment.predict(baseline[None])
        grids = {"x": np.where(sample.missing, np.nan, sample.x), "rain": sample.rain}
        return record | grids | segment_sums(sample, record["predicted"], record["at_baseline"])

    def mean(self, numbers: list[int]) -> Arrays:
        """What `read` gives, averaged over these samples.

        A cell of `x` or `rain` is the mean of the samples in which it is known.
        """
        path = self.folder / f"means-{digest(numbers)[:8]}.npz"
        if path.exists():
            return read_arrays(path)
        sums: dict[str, Any] = defaultdict(float)
        counts: dict[str, Any] = defaultdict(int)
        for arrays in map(self.read, numbers):
            for name, values in arrays.items():
                sums[name] += np.nan_to_num(values).astype(np.float32)
                counts[name] += np.isfinite(values).astype(np.float32)
        means = {name: ratio(sums[name], counts[name]) for name in sums}
        with suppress(OSError):  # Results may be someone else's, and read-only.
            write_arrays(path, means)
        return means


def segment_sums(sample: Sample, predicted: np.ndarray, at_baseline: np.ndarray) -> Arrays:
    """Sums over each segment's cells, as (segment rows, segment columns[, features]).

    The true rain and the squared errors are summed over the `known` cells alone, and each feature
    over its `inputs_known` cells.
    """
    cells = {
        "predicted_rain": predicted,
        "baseline_rain": at_baseline,
        "true_rain": sample.rain,
        "predicted_error": (predicted - sample.rain) ** 2,
        "baseline_error": (at_baseline - sample.rain) ** 2,
        "known": np.isfinite(sample.rain),
        "inputs": np.where(sample.missing, 0, sample.x),
        "inputs_known": ~sample.missing,
    }
    return {name: np.nansum(geometry.by_segment(one), (1, 3), float) for name, one in cells.items()}
