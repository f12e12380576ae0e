"""TensorBoard's records of single values."""

import io
import wave
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.plugins.pr_curve.plugin_data_pb2 import PrCurvePluginData
from tensorboard.util.tensor_util import make_tensor_proto

from gradsmith._tensor import Tensor
from gradsmith.utils.tensorboard._pictures import as_array, as_pixels, as_png

__all__ = ["audio", "histogram", "histogram_raw", "hparams", "image", "pr_curve", "scalar", "text"]

_MOST_THRESHOLDS = 127


def _one(tag: str, **fields: Any) -> Any:
    return Summary(value=[Summary.Value(tag=tag, **fields)])


def _for_plugin(tag: str, plugin: str, values: Any, content: bytes = b"") -> Any:
    about = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin, content=content))
    return _one(tag, tensor=make_tensor_proto(values), metadata=about)


def scalar(name: str, tensor: Any, *, new_style: bool = False, double_precision: bool = False) -> Any:
    if (array := as_array(tensor)).size != 1:
        raise AssertionError(f"a scalar has one element, and {name!r} has the shape {array.shape}")
    if not new_style:
        return _one(name, simple_value=float(array.item()))
    return _for_plugin(name, "scalars", array.reshape(()).astype("float64" if double_precision else "float32"))


def histogram_raw(
    name: str, min: float, max: float, num: int, sum: float, sum_squares: float, bucket_limits: Any, bucket_counts: Any
) -> Any:
    totals = {"min": min, "max": max, "num": num, "sum": sum, "sum_squares": sum_squares}
    return _one(name, histo=HistogramProto(**totals, bucket_limit=bucket_limits, bucket=bucket_counts))


def histogram(name: str, values: Any, bins: Any, max_bins: int | None = None) -> Any:
    numbers = as_array(values).astype(float).ravel()
    counts, edges = numpy.histogram(numbers, bins)
    if not counts.any():
        raise ValueError(f"the histogram of {name!r} is empty: it has no finite values")
    if max_bins is not None and len(counts) > max_bins:
        starts = numpy.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = numpy.add.reduceat(counts, starts), numpy.append(edges[starts], edges[-1])
    # The record has only upper limits, so an empty bin in front gives the first real one its lower limit.
    first, last = counts.nonzero()[0][[0, -1]]
    limits, kept = edges[first : last + 2].tolist(), [0, *counts[first : last + 1].tolist()]
    return histogram_raw(
        name, numbers.min(), numbers.max(), len(numbers), numbers.sum(), numbers @ numbers, limits, kept
    )


def image(tag: str, tensor: Any, *, dataformats: str = "NCHW") -> Any:
    height, width, channels = (pixels := as_pixels(tensor, dataformats)).shape
    return _one(
        tag, image=Summary.Image(height=height, width=width, colorspace=channels, encoded_image_string=as_png(pixels))
    )


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Any:
    if (samples := as_array(tensor).squeeze()).ndim != 1:
        raise AssertionError(f"a sound has one dimension, and {tag!r} has the shape {samples.shape}")
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, sample_rate, 0, "NONE", ""))
        sound.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    form = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples), "content_type": "audio/wav"}
    return _one(tag, audio=Summary.Audio(encoded_audio_string=file.getvalue(), **form))


def text(tag: str, text: str) -> Any:
    return _for_plugin(f"{tag}/text_summary", "text", [text.encode()])


def tensor_proto(tag: str, tensor: Tensor) -> Any:
    return _for_plugin(tag, "tensor", as_array(tensor))


def pr_curve_raw(tag: str, rows: Sequence[Any], num_thresholds: int) -> Any:
    """`rows` are the true and false positives, the true and false negatives, the precision and the recall."""
    table = numpy.stack([as_array(row) for row in rows]).astype("float32")
    settings = PrCurvePluginData(num_thresholds=min(num_thresholds, _MOST_THRESHOLDS))
    return _for_plugin(tag, "pr_curves", table, settings.SerializeToString())


def pr_curve(tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None) -> Any:
    count, is_true = min(num_thresholds, _MOST_THRESHOLDS), as_array(labels).astype(float)
    levels, scale = numpy.floor(as_array(predictions) * (count - 1)), 1 if weights is None else as_array(weights)

    def at_or_above(chosen: Any) -> Any:
        at_each_level = numpy.histogram(levels, count, (0, count - 1), weights=chosen * scale)[0]
        return at_each_level[::-1].cumsum()[::-1]

    true, false = at_or_above(is_true), at_or_above(1 - is_true)
    precision, recall = (true / numpy.maximum(1e-7, total) for total in (true + false, true[0]))
    return pr_curve_raw(tag, [true, false, false[0] - false, true[0] - true, precision, recall], count)


def custom_scalars(layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> Any:
    """By category and title, each chart is ["Multiline", tags] or ["Margin", [value, lower, upper]]."""
    page = layout_pb2.Layout()
    for heading, charts in layout.items():
        category = page.category.add(title=heading)
        for title, (kind, tags) in charts.items():
            chart = category.chart.add(title=title)
            if kind == "Margin":
                chart.margin.series.add(**dict(zip(("value", "lower", "upper"), tags, strict=True)))
            else:
                chart.multiline.tag.extend(tags)
    return _for_plugin("custom_scalars__config__", "custom_scalars", page.SerializeToString())


def hparams(
    hparam_dict: Any = None, metric_dict: Any = None, hparam_domain_discrete: Mapping[str, list[Any]] | None = None
) -> tuple[Any, Any, Any]:
    """The three records of a run: its experiment, its start and its end."""
    if not isinstance(hparam_dict, dict) or not isinstance(metric_dict, dict):
        raise TypeError("hparam_dict and metric_dict must be dicts")
    start, experiment = plugin_data_pb2.SessionStartInfo(), api_pb2.Experiment()
    for name, given in hparam_dict.items():
        if (value := given.flatten()[0].item() if isinstance(given, Tensor) else given) is None:
            continue
        if not isinstance(value, int | float | str):
            raise ValueError(f"the hyperparameter {name!r} must be an int, a float, a str, a bool or a tensor")
        is_text = isinstance(value, str)
        setattr(start.hparams[name], "string_value" if is_text else "number_value", value if is_text else float(value))
        info = experiment.hparam_infos.add(name=name, type="DATA_TYPE_STRING" if is_text else "DATA_TYPE_FLOAT64")
        if name in (hparam_domain_discrete or {}):
            info.domain_discrete.extend((hparam_domain_discrete or {})[name])
    for name in metric_dict:
        experiment.metric_infos.add(name=api_pb2.MetricName(tag=name))

    def record(tag: str, **part: Any) -> Any:
        return _one(tag, metadata=metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**part)))

    return (
        record(metadata.EXPERIMENT_TAG, experiment=experiment),
        record(metadata.SESSION_START_INFO_TAG, session_start_info=start),
        record(metadata.SESSION_END_INFO_TAG, session_end_info=plugin_data_pb2.SessionEndInfo(status="STATUS_SUCCESS")),
    )
