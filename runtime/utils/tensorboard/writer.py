"""A run's log files."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from gradsmith.utils.tensorboard import _pictures, summary

__all__ = ["FileWriter", "SummaryWriter"]

_Step = int | None
_Time = float | None


class FileWriter:
    """Appends events to a file in a folder, from a thread of its own."""

    def __init__(self, log_dir: Any, max_queue: int = 10, flush_secs: int = 120, filename_suffix: str = "") -> None:
        self.event_writer = EventFileWriter(str(log_dir), max_queue, flush_secs, filename_suffix)

    def get_logdir(self) -> Any:
        return self.event_writer.get_logdir()

    def add_event(self, event: Any, step: _Step = None, walltime: _Time = None) -> None:
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        self.event_writer.add_event(event)

    def add_summary(self, summary: Any, global_step: _Step = None, walltime: _Time = None) -> None:
        self.add_event(Event(summary=summary), global_step, walltime)

    def flush(self) -> None:
        self.event_writer.flush()

    def close(self) -> None:
        self.event_writer.close()


class SummaryWriter:
    """Logs values under tags, each at a step.

    Args:
        log_dir: The run's folder. By default it is a new one under `runs`, whose name ends with `comment`.
        purge_step: Hides what an earlier, interrupted run logged from this step on.
        max_queue: How many events may wait to be written.
        flush_secs: How long they may wait.
        filename_suffix: Ends the names of the files.
    """

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: _Step = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        self.log_dir = log_dir or os.path.join(
            "runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        )
        self.max_queue, self.flush_secs, self.filename_suffix = max_queue, flush_secs, filename_suffix
        rising = numpy.cumprod([1e-12] + [1.1] * 773).tolist()  # TensorFlow's bins, each a tenth wider, up to 1e20
        self.default_bins = [-edge for edge in reversed(rising)] + [0, *rising]
        self.all_writers: dict[str, FileWriter] = {}
        self._projector = ProjectorConfig()
        self._get_file_writer()
        if purge_step is not None:
            for event in (Event(file_version="brain.Event:2"), Event(session_log=SessionLog(status=SessionLog.START))):
                self.file_writer.add_event(event, purge_step)

    def _writer_in(self, folder: str) -> FileWriter:
        if folder not in self.all_writers:
            self.all_writers[folder] = FileWriter(folder, self.max_queue, self.flush_secs, self.filename_suffix)
        return self.all_writers[folder]

    def _get_file_writer(self) -> FileWriter:
        """After `close`, it starts a new file."""
        self.file_writer = self._writer_in(str(self.log_dir))
        return self.file_writer

    def _add(self, record: Any, step: _Step, walltime: _Time) -> None:
        self._get_file_writer().add_summary(record, step, walltime)

    def get_logdir(self) -> Any:
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        record = summary.scalar(tag, scalar_value, new_style=new_style, double_precision=double_precision)
        self._add(record, global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: _Step = None, walltime: _Time = None
    ) -> None:
        """Several curves in one chart. Each is a run of its own, in a folder inside this one."""
        for tag, value in tag_scalar_dict.items():
            writer = self._writer_in(f"{self.log_dir}/{main_tag.replace('/', '_')}_{tag}")
            writer.add_summary(summary.scalar(main_tag, value), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: _Step = None,
        bins: Any = "tensorflow",
        walltime: _Time = None,
        max_bins: int | None = None,
    ) -> None:
        edges = self.default_bins if isinstance(bins, str) and bins == "tensorflow" else bins
        self._add(summary.histogram(tag, values, edges, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: int,
        sum: float,
        sum_squares: float,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: _Step = None,
        walltime: _Time = None,
    ) -> None:
        if len(bucket_limits) != len(bucket_counts):
            raise ValueError("a histogram needs one limit for each count")
        record = summary.histogram_raw(tag, min, max, num, sum, sum_squares, bucket_limits, bucket_counts)
        self._add(record, global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None, dataformats: str = "CHW"
    ) -> None:
        self._add(summary.image(tag, img_tensor, dataformats=dataformats), global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None, dataformats: str = "NCHW"
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: _Step = None, close: bool = True, walltime: _Time = None
    ) -> None:
        """One of matplotlib's figures, or a list of them."""
        pictures = [_pictures.draw(each, close) for each in (figure if isinstance(figure, list) else [figure])]
        self.add_image(tag, numpy.stack(pictures), global_step, walltime, "NHWC")

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: _Step = None, sample_rate: int = 44100, walltime: _Time = None
    ) -> None:
        self._add(summary.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_text(self, tag: str, text_string: str, global_step: _Step = None, walltime: _Time = None) -> None:
        self._add(summary.text(tag, text_string), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: _Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: _Time = None,
    ) -> None:
        self._add(summary.pr_curve(tag, labels, predictions, num_thresholds, weights), global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: _Step = None,
        num_thresholds: int = 127,
        *,
        walltime: _Time = None,
    ) -> None:
        counts = (true_positive_counts, false_positive_counts, true_negative_counts, false_negative_counts)
        self._add(summary.pr_curve_raw(tag, [*counts, precision, recall], num_thresholds), global_step, walltime)

    def add_tensor(self, tag: str, tensor: Any, global_step: _Step = None, walltime: _Time = None) -> None:
        self._add(summary.tensor_proto(tag, tensor), global_step, walltime)

    def add_custom_scalars(self, layout: Any) -> None:
        """Lays out a page of charts, each of several scalars. A run has one such page."""
        self._add(summary.custom_scalars(layout), None, None)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: _Step = None,
    ) -> None:
        """Settings and the results that they gave, as a run in a folder inside this one."""
        records = summary.hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as run:
            for record in (*records, *(summary.scalar(*pair) for pair in metric_dict.items())):
                run._add(record, global_step, None)

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: _Step = None,
        tag: str = "default",
        metadata_header: Any = None,
    ) -> None:
        """Points for the projector, one in each row, with a label or a row of labels and a picture for each."""
        points, step = _pictures.as_array(mat), f"{int(global_step or 0):05}"
        if points.ndim != 2 or any(each is not None and len(each) != len(points) for each in (metadata, label_img)):
            raise AssertionError("an embedding is a matrix, with one label and one picture for each row")
        inside = Path(step, tag.replace("%", "%25").replace("/", "%2f").replace("\\", "%5c"))
        (folder := self.log_dir / inside).mkdir(parents=True, exist_ok=True)
        entry = self._projector.embeddings.add(tensor_name=f"{tag}:{step}", tensor_path=str(inside / "tensors.tsv"))
        (folder / "tensors.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in points))
        if metadata is not None:
            rows = [metadata_header, *metadata] if metadata_header else [[label] for label in metadata]
            (folder / "metadata.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), "utf-8")
            entry.metadata_path = str(inside / "metadata.tsv")
        if label_img is not None:
            side = int(numpy.ceil(len(points) ** 0.5))
            grid = _pictures.as_pixels(label_img, "NCHW", side, side)
            (folder / "sprite.png").write_bytes(_pictures.as_png(grid))
            entry.sprite.image_path = str(inside / "sprite.png")
            entry.sprite.single_image_dim.extend(label_img.shape[:1:-1])
        Path(self.log_dir, "projector_config.pbtxt").write_text(str(self._projector), "utf-8")

    def add_graph(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("gradsmith lacks TorchScript, by which add_graph traces; see gradsmith.graph")

    def flush(self) -> None:
        for writer in self.all_writers.values():
            writer.flush()

    def close(self) -> None:
        while self.all_writers:
            self.all_writers.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
