"""Write columns, indexes and labels as flat arrays and JSON, and read them back exactly."""

import datetime as dt
import json
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

# Labels that their own text describes in full. Nothing else is ever built from a file's text.
_FROM_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),
    "complex": (complex, complex),
    "decimal": (Decimal, Decimal),
    "uuid": (UUID, UUID),
    "date": (dt.date, dt.date.fromisoformat),
    "clock": (dt.time, dt.time.fromisoformat),
    "day": (np.datetime64, np.datetime64),
    "duration": (pd.Timedelta, pd.Timedelta),
}


def encode(value: Any) -> Any:
    """Write a label, a name or a step as JSON data."""
    if isinstance(value, dt.timedelta | np.timedelta64):
        value = pd.Timedelta(value)
    elif isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, tuple | list):
        return ["tuple", *map(encode, value)]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, dt.datetime):
        return ["timestamp", value.isoformat(), _zone(value.tzinfo)]
    if isinstance(value, pd.Period):
        return ["period", value.ordinal, value.freqstr]
    if isinstance(value, pd.Interval):
        return ["interval", encode(value.left), encode(value.right), value.closed]
    if isinstance(value, pd.offsets.BaseOffset):
        options = {key: encode(v) for key, v in value.kwds.items() if key != "calendar"}
        if (workdays := value.kwds.get("calendar")) is not None:
            # A calendar that was given whole overrides the offset's own weekmask and holidays.
            own = np.busdaycalendar(value.weekmask, value.holidays)
            if not np.array_equal(own.weekmask, workdays.weekmask):
                options["weekmask"] = "".join(str(int(day)) for day in workdays.weekmask)
            if not np.array_equal(own.holidays, workdays.holidays):
                options["holidays"] = encode(list(workdays.holidays))
        return ["offset", type(value).__name__, value.n, value.normalize, options]
    for tag, (kind, _) in _FROM_TEXT.items():
        if isinstance(value, kind):
            return [tag, str(value)]
    raise TypeError(
        f"Cannot save the label {value!r} of type {type(value).__name__}. "
        "Use numbers, text or dates as labels."
    )


def decode(data: Any) -> Any:
    """Read what `encode` wrote."""
    match data:
        case ["tuple", *items]:
            return tuple(map(decode, items))
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case ["timestamp", text, zone]:
            stamp = pd.Timestamp(text)
            return stamp if zone is None else stamp.tz_convert(_read_zone(zone))
        case ["period", ordinal, frequency]:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case ["interval", left, right, closed]:
            return pd.Interval(decode(left), decode(right), closed)
        case ["offset", name, n, normalize, options] if name in pd.offsets.__all__:
            options = {key: decode(value) for key, value in options.items()}
            return getattr(pd.offsets, name)(n, normalize=normalize, **options)
        case [tag, text] if tag in _FROM_TEXT:
            return _FROM_TEXT[tag][1](text)
        case list() | dict():
            raise ValueError(f"The saved data holds an unknown kind of label: {data!r}.")
    return data


def _zone(zone: dt.tzinfo | None) -> str | float | None:
    """Give a zone's name, or its offset in seconds if that never changes."""
    if zone is None:
        return None
    if not hasattr(zone, "key") and (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds()
    return str(zone).rpartition("zoneinfo/")[2].removesuffix("')")  # dateutil shows a path


def _read_zone(zone: str | float) -> Any:
    return zone if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))


def pack(values: Any, arrays: dict[str, np.ndarray]) -> dict[str, Any] | None:
    """Add a column or an index to `arrays`, and give the description that `unpack` needs."""

    def put(array: Any, dtype: Any) -> str:
        key = f"array_{len(arrays)}"
        arrays[key] = np.array(array, dtype=dtype)
        return key

    if values is None:
        return None
    if isinstance(values, pd.MultiIndex):
        levels = [pack(level, arrays) for level in values.levels]
        return {"form": "levels", "levels": levels, "codes": [put(c, "i8") for c in values.codes]}
    if isinstance(values, pd.RangeIndex):
        span = [values.start, values.stop, values.step]
        return {"form": "range", "span": span, "name": encode(values.name)}
    if isinstance(values, pd.Index):
        inner = values.to_numpy() if values.dtype.kind not in "mM" else values.array
        inner = inner if isinstance(values.dtype, np.dtype) else values.array
        frequency = (
            values.freq if isinstance(values, pd.DatetimeIndex | pd.TimedeltaIndex) else None
        )
        name = encode(values.name)
        return {"form": "index", "of": pack(inner, arrays), "name": name, "freq": encode(frequency)}
    if not len(values):  # netCDF reads a length of 0 as "unlimited"
        return {"form": "empty", "dtype": str(values.dtype)}
    if isinstance(values, pd.Categorical):
        categories, key = pack(values.categories, arrays), put(values.codes, "i8")
        return {"form": "categorical", "key": key, "of": categories, "ordered": values.ordered}
    if isinstance(values, pd.arrays.PeriodArray):
        return {"form": "periods", "key": put(values.asi8, "i8"), "freq": values.freqstr}
    if isinstance(values, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray):
        dtype, zone = f"{values.dtype.kind}8[{values.unit}]", _zone(getattr(values, "tz", None))
        return {"form": "times", "key": put(values.asi8, "i8"), "dtype": dtype, "zone": zone}
    if isinstance(values, np.ndarray) and values.dtype.kind in "iubf":
        key = put(values, "f8" if values.dtype.kind == "f" else "i8")
        return {"form": "numbers", "key": key, "dtype": str(values.dtype)}
    codes, uniques = pd.factorize(values)
    texts = [json.dumps(encode(value)) for value in [*uniques.tolist(), None]]
    dtype = str(values.dtype)
    return {"form": "labels", "key": put(codes, "i8"), "texts": put(texts, str), "dtype": dtype}


def unpack(about: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Rebuild the column or index that `pack` described."""
    if about is None:
        return None
    stored: Any = np.array(arrays[about["key"]]) if "key" in about else None
    match about["form"]:
        case "levels":
            levels = [unpack(level, arrays) for level in about["levels"]]
            codes = [np.array(arrays[key]) for key in about["codes"]]
            return pd.MultiIndex(levels, codes, names=[level.name for level in levels])
        case "range":
            return pd.RangeIndex(*about["span"], name=decode(about["name"]))
        case "index":
            values, name = unpack(about["of"], arrays), decode(about["name"])
            index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
            return type(index)(index, freq=decode(about["freq"])) if about["freq"] else index
        case "empty":
            return pd.array([], dtype=about["dtype"])
        case "categorical":
            return pd.Categorical.from_codes(stored, unpack(about["of"], arrays), about["ordered"])
        case "periods":
            return pd.PeriodIndex.from_ordinals(stored, freq=about["freq"]).array
        case "times":
            times = pd.array(stored.view(about["dtype"]))
            if about["zone"] is None:
                return times
            return times.tz_localize("UTC").tz_convert(_read_zone(about["zone"]))
        case "numbers":
            return stored.astype(about["dtype"])
        case "labels":
            labels = (decode(json.loads(text)) for text in arrays[about["texts"]])
            values = np.fromiter(labels, dtype=object)[stored]
            return values if about["dtype"] == "object" else pd.array(values, dtype=about["dtype"])
    raise ValueError(f"The saved data holds an unknown kind of column: {about['form']!r}.")
