"""Measures what each step of a Beam graph does with each element, on whichever worker takes it.

It knows only Beam and Polars, so it needs no help from the pipelines.
"""

import io
import json
import os
import pickle
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import apache_beam as beam
import polars as pl
import psutil
from apache_beam.pipeline import PipelineVisitor
from apache_beam.utils.windowed_value import WindowedValue

from shared.common.transforms.steps import job_of


class _Scales(pickle.Pickler):
    """Weighs a value as it would cross a shuffle."""

    def __init__(self, value):
        super().__init__(buffer := io.BytesIO())
        self.frames = {}
        self.dump(value)
        self.bytes = buffer.tell() + sum(frame.estimated_size() for frame in self.frames.values())
        self.rows = max((frame.height for frame in self.frames.values()), default=0)

    def persistent_id(self, value):
        if isinstance(value, pl.DataFrame):
            self.frames[id(value)] = value
            return id(value)
        return None


def _file_bytes():
    counters = psutil.Process().io_counters()
    return counters.read_chars + counters.write_chars


class _Metered(beam.DoFn):
    """Each element is a bundle of its own, so that no other step's threads are at work while it is measured."""

    def __init__(self, step, names, folder):
        self.step, self.names, self.folder = step, names, folder

    def process(self, element, *sides):
        heights, wrap = [0], pl.DataFrame._from_pydf

        def note(frame):
            heights.append(frame.height())
            return wrap(frame)

        with patch.object(pl.DataFrame, "_from_pydf", staticmethod(note)):  # Polars makes every frame with it.
            seconds, moved = time.process_time(), _file_bytes()
            self.step.start_bundle()
            given = [*(self.step.process(element, *sides) or ()), *(self.step.finish_bundle() or ())]
            seconds, moved = time.process_time() - seconds, _file_bytes() - moved
        given = [each.value if isinstance(each, WindowedValue) else each for each in given]
        taken = _Scales(element)
        reading = {
            **self.names,
            "worker": os.environ.get("WORKER_ID", ""),
            "process": os.getpid(),
            "rows": max(taken.rows, *heights),
            "taken": taken.bytes,
            "sides": _Scales(sides).bytes if sides else 0,
            "given": max((_Scales(each).bytes for each in given), default=0),
            "outputs": len(given),
            "file_bytes": moved,
            "seconds": seconds,
        }
        with Path(self.folder, f"{os.getpid()}.jsonl").open("a") as file:
            print(json.dumps(reading), file=file)
        yield from given


class _Fitter(PipelineVisitor):
    def __init__(self, pipeline, folder):
        self.pipeline, self.folder = pipeline, folder

    def visit_transform(self, node):
        if isinstance(step := node.transform, beam.ParDo):
            step.fn = step.dofn = _Metered(step.fn, {"pipeline": self.pipeline, "step": node.full_label}, self.folder)


@contextmanager
def metered(folder):
    """Meters the pipelines that this process launches. Gives a function that returns the readings, one per element:

    rows        the tallest frame that the step took or made
    taken       the bytes of the element; `sides` of its side inputs, and `given` of the largest that came out
    outputs     how many elements came out
    file_bytes  read and written by system calls, which leaves out the Parquet that Polars maps into memory
    seconds     of processor time
    """
    folder.mkdir(parents=True)
    run = beam.Pipeline.run

    def fitted(pipeline, *args, **options):
        pipeline.visit(_Fitter(job_of(pipeline).table.pipeline, str(folder)))
        return run(pipeline, *args, **options)

    with patch.object(beam.Pipeline, "run", fitted):
        yield lambda: pl.concat(pl.read_ndjson(path) for path in folder.iterdir())
