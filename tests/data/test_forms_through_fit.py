"""Every way of holding a series gives the clean array's fit, and keeps its labels."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from truth import with_gaps

import bayeshmm as bh

MODEL = bh.HMM(bh.Poisson(), 2)
START = {"transition": [[0.9, 0.1], [0.1, 0.9]], "mu": [15.0, 26.0]}
WHOLE = bh.datasets.earthquakes()
GAPS = [4, 50, 51]
YEARLY = with_gaps(WHOLE, GAPS)
CLEAN = YEARLY.to_numpy()
WITH_NONE = [None if np.isnan(count) else int(count) for count in CLEAN]
FORMS = {
    "list with None": WITH_NONE,
    "float64": CLEAN.copy(),
    "float32": CLEAN.astype("float32"),
    "masked": np.ma.masked_equal(np.nan_to_num(CLEAN, nan=-9).astype(int), -9),
    "column": CLEAN[:, None].copy(),
    "frame": pd.DataFrame({"count": CLEAN}),
    "DataArray": xr.DataArray(CLEAN.copy()),
    "Polars frame": pl.DataFrame({"count": WITH_NONE}),
    "list of one sequence": [CLEAN.copy()],
    **{
        dtype: pd.Series(WITH_NONE, dtype=dtype)
        for dtype in ("Int64", "Float32", "int64[pyarrow]", "category", "object")
    },
}


def assert_same_labels(index, expected):
    assert index.equals(expected)
    assert (index.name, index.dtype) == (expected.name, expected.dtype)


def assert_same_fit(fit, clean):
    assert fit.loglik == pytest.approx(clean.loglik, abs=1e-9)
    assert fit.n_obs == clean.n_obs
    assert_frame_equal(fit.summary(), clean.summary(), atol=1e-7)


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_clean_fit(form):
    fit, clean = MODEL.fit(FORMS[form], start=START), MODEL.fit(CLEAN, start=START)
    assert_same_fit(fit, clean)
    assert_allclose(fit.state_probs(), clean.state_probs())
    assert_allclose(fit.impute(), clean.impute())


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool", "boolean", "bool[pyarrow]"])
def test_integers_and_booleans_give_the_clean_fit(dtype):
    model, high = bh.HMM(bh.Bernoulli(), 2), WHOLE > 20
    start = {"transition": START["transition"], "p": [0.2, 0.8]}
    assert_same_fit(model.fit(high.astype(dtype), start=start), model.fit(1.0 * high, start=start))


def use_in_every_way(model, data):
    fit = model.fit(data, method="em-viterbi", start=START, inner_iter=1)
    for result in (fit, fit.bootstrap(4, random_seed=0)):
        result.impute(), result.sample_missing(2), result.forecast(2), result.simulate()
        result.one_step(), result.residuals(), result.with_data(data).viterbi()
    bh.select(model, data, [1, 2], n_starts=2, random_seed=0)
    return fit.pseudo_loglik, fit.completed().loglik


@pytest.mark.parametrize("form", ["list with None", "float64", "masked", "frame", "DataArray"])
def test_the_users_data_and_parameters_are_never_modified(form):
    data, start = copy.deepcopy(FORMS[form]), {name: np.array(v) for name, v in START.items()}
    before = pickle.dumps((data, start))
    use_in_every_way(MODEL, data)
    MODEL.fit(data, start=start)
    assert pickle.dumps((data, start)) == before


def test_a_result_does_not_follow_later_changes_to_the_data_or_to_its_answers():
    data, params = CLEAN.copy(), {"initial": np.array([0.5, 0.5]), **START}
    fit, untouched = MODEL.evaluate(data, params), MODEL.evaluate(CLEAN, copy.deepcopy(params))
    data[:], params["initial"][:] = 0, [1, 0]
    probs = fit.state_probs()
    probs.iloc[:] = 0.0
    fit.params["mu"].values[:] = 1.0
    assert fit.loglik == untouched.loglik
    assert_frame_equal(fit.state_probs(), untouched.state_probs())


DAYS = pd.date_range("2024-03-01", periods=110, tz="Europe/Paris", name="day")
CALENDARS = {
    "years": pd.Index(range(1900, 2010), name="year"),
    "month ends": pd.date_range("2000-01-31", periods=110, freq="ME", name="month"),
    "quarters": pd.period_range("1990Q1", periods=110, freq="Q", name="quarter"),
    "business days": pd.bdate_range("2024-01-01", periods=110, name="day"),
    "daylight saving": DAYS,
}


@pytest.mark.parametrize("order", ["oldest first", "newest first"])
@pytest.mark.parametrize("calendar", CALENDARS)
def test_dates_survive_into_every_answer_and_forecasts_carry_them_on(calendar, order):
    times = CALENDARS[calendar]
    y = pd.Series(CLEAN, times[:107], name="count")[:: 1 if order == "oldest first" else -1]
    fit, clean = MODEL.fit(y, start=START), MODEL.fit(CLEAN, start=START)
    assert_same_fit(fit, clean)
    for answer in (
        fit.state_probs(),
        fit.viterbi(),
        fit.residuals(),
        fit.one_step(),
        fit.simulate(),
    ):
        assert_same_labels(answer.index, y.index)
    assert fit.viterbi().sort_index().tolist() == clean.viterbi().tolist()
    assert_same_labels(fit.sample_states(1).columns, y.index)
    assert_same_labels(fit.impute().index, times[GAPS])
    assert_same_labels(fit.forecast(3).index, times[107:])


def test_a_dataarray_keeps_its_coordinate():
    fit = MODEL.fit(YEARLY.to_xarray(), start=START)
    assert_same_labels(fit.viterbi().index, YEARLY.index)
    assert fit.forecast(1).index.tolist() == [2007]


def test_absent_rows_are_gaps_or_nothing_as_the_user_says():
    y = pd.Series(CLEAN, DAYS[:107]).dropna()
    with pytest.raises(ValueError, match=r'2024-03-04.*step="D".*step="row"'):
        MODEL.fit(y)
    daily, by_row = (bh.HMM(bh.Poisson(), 2, step=s).fit(y, start=START) for s in ("D", "row"))
    assert_same_fit(daily, MODEL.fit(CLEAN, start=START))
    assert_same_fit(by_row, MODEL.fit(y.to_numpy(), start=START))
    assert_same_labels(daily.viterbi().index, y.index)
    assert_same_labels(daily.viterbi(include_absent=True).index, DAYS[:107])
    assert_same_labels(daily.impute().index, DAYS[GAPS])


@pytest.mark.parametrize("order", ["shuffled", "newest first", "Polars"])
def test_a_long_frame_in_any_order_is_its_sequences(order):
    frame = YEARLY.reset_index().assign(era=np.repeat(["early", "late"], [60, 47]))
    clean = MODEL.fit([CLEAN[:60], CLEAN[60:]], start=START)
    frame["expected"] = clean.viterbi().to_numpy()
    frame = frame[::-1] if order == "newest first" else frame.sample(frac=1, random_state=0)
    data = pl.from_pandas(frame) if order == "Polars" else frame.copy()
    model = bh.HMM({"count": bh.Poisson()}, 2, sequence="era", time="year")
    fit = model.fit(data, start=START)
    assert_same_fit(fit, clean)
    assert fit.viterbi().tolist() == frame["expected"].tolist()
    assert fit.impute().index.tolist() == [("early", 1904), ("early", 1950), ("early", 1951)]
    assert fit.forecast(1).index.tolist() == [("early", 1960), ("late", 2007)]
    assert fit.forecast(1).index.names == ["era", "year"]
    if order != "Polars":
        use_in_every_way(model, data)
        assert_frame_equal(data, frame)
        assert_same_labels(fit.viterbi().index, frame.index)


def saved(row="{year},{count}", header="year,count", gap="", end="\n", top="", bottom="", step=1):
    """The text of a file of the earthquakes, with three years missing."""
    rows = [
        row.format(year=year, count=gap if count is None else count, number=year - 1900)
        for year, count in zip(WHOLE.index, WITH_NONE, strict=True)
        if count is not None or gap is not None
    ]
    return top + end.join([header] * bool(header) + rows[::step]) + end + bottom


CLEAN_FILES = {
    "plain": saved(),
    "Windows": saved(end="\r\n", top="\ufeff"),
    "old Mac": saved(end="\r"),
    "quoted": saved('"{year}","{count}"', '"year","count"'),
    "padded values": saved("{year} , {count} "),
    "NA": saved(gap="NA"),
    "spreadsheet error": saved(gap="#N/A"),
    "decimals": saved("{year},{count}.00").replace(",.00", ","),
    "pandas index": saved("{number},{year},{count}", ",year,count"),
    "R row names": saved('"{number}",{year},{count}', '"","year","count"', "NA"),
    "empty columns": saved("{year},{count},,", "year,count,,"),
    "empty rows below": saved(bottom=",\n,\n\n"),
    "blank lines": saved(end="\n\n"),
    "newest first": saved(step=-1),
    "swapped columns": saved("{count},{year}", "count,year"),
    "years as dates": saved("{year}-01-01,{count}"),
    "years as decimals": saved("{year}.0,{count}"),
    "a column of remarks": saved("{year},{count},checked", "year,count,remark"),
}
# The text, and what the message must mention.
REFUSED_FILES = {
    "semicolons": (saved("{year};{count}", "year;count"), "sep="),
    "tabs": (saved("{year}\t{count}", "year\tcount"), "sep="),
    "decimal commas": (saved('{year},"{count},0"').replace('",0"', ""), "decimal="),
    "dash for missing": (saved(gap="-"), "'-'.*row 4.*na_values="),
    "question mark for missing": (saved(gap="?"), r"'\?'.*row 4.*na_values="),
    "sentinel for missing": (saved(gap="-999"), "-999.*row 4.*NaN"),
    "rows left out": (saved(gap=None), "1903.*1905.*step="),
    "footnote mark": (saved().replace("1943,41", "1943,41*"), r"'41\*'.*row 43"),
    "total": (saved(bottom="Total,2072\n"), "'Total'"),
    "total without a label": (saved(bottom=",2072\n"), "row 107"),
    "total above a source line": (saved(bottom="Total,2072\n,\nSource: USGS,\n"), "'Total'"),
    "source line": (saved(bottom="Source: USGS,\n"), "'Source: USGS'"),
    "title line": (saved(top="Major earthquakes,\n"), "skiprows=|header="),
    "units line": (saved(header="year,count\nAD,per year"), "row 0"),
    "no header": (saved(header=""), "header=|names="),
    "padded header": (saved("{year}, {count}", "year, count"), "' count'"),
    "capitals": (saved(header="Year,Count"), "'Year'|'Count'"),
    "day-first dates": (saved("01/07/{year},{count}"), "ambiguous"),
    "pasted twice": (saved() + saved(header=""), "repeated"),
    "header repeated": (saved().replace("1960,", "year,count\n1960,"), "row 60"),
    "commas after the values only": (saved("{year},{count},"), "index_col"),
}
BY_NAME = bh.HMM({"count": bh.Poisson()}, 2, time="year")


def read(text):
    return pd.read_csv(io.BytesIO(text.encode()))


@pytest.mark.parametrize("name", CLEAN_FILES)
def test_file_gives_the_clean_fit(name):
    assert_same_fit(
        BY_NAME.fit(read(CLEAN_FILES[name]), start=START), MODEL.fit(CLEAN, start=START)
    )


@pytest.mark.parametrize("name", REFUSED_FILES)
def test_file_gets_a_message_that_names_the_cause(name):
    text, cause = REFUSED_FILES[name]
    with pytest.raises(ValueError, match=cause):
        BY_NAME.fit(read(text), start=START)


@pytest.mark.parametrize("name", [*CLEAN_FILES, *REFUSED_FILES])
def test_with_a_step_a_file_never_gives_another_number(name):
    frame = read(CLEAN_FILES.get(name) or REFUSED_FILES[name][0])
    try:
        fit = bh.HMM(BY_NAME.emission, 2, time="year", step=1).fit(frame, start=START)
    except ValueError:
        assert name in REFUSED_FILES or name == "years as dates"
    else:
        assert_same_fit(fit, MODEL.fit(CLEAN, start=START))


@pytest.mark.parametrize("name", [*CLEAN_FILES, *REFUSED_FILES])
def test_without_time_a_file_never_gives_another_number(name):
    frame = read(CLEAN_FILES.get(name) or REFUSED_FILES[name][0])
    try:
        fit = bh.HMM(BY_NAME.emission, 2).fit(frame, start=START)
    except ValueError:
        assert name not in ("plain", "years as dates", "a column of remarks")
    else:
        assert fit.loglik == pytest.approx(MODEL.fit(CLEAN, start=START).loglik, abs=1e-8)
