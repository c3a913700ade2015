import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayeshmm.data.design import Design
from bayeshmm.data.formula import Formula

T = 120
RICH = "~ x * site + bs(year, df=4) + offset(log(exposure)) + (1 | ID)"


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "x": rng.normal(3, 2, T),
            "year": 1900.0 + np.arange(T),
            "exposure": rng.uniform(1, 5, T),
            "site": rng.choice(["b", "a", "c"], T, p=[0.6, 0.2, 0.2]),
            "sex": rng.choice(["f", "m"], T),
            "dose": rng.choice([1.0, 2.0, 4.0], T, p=[0.2, 0.6, 0.2]),
            "ID": np.repeat([7.0, 3.0, 5.0], T // 3),
        }
    )


def locate(i):
    return f"row {i}"


def learn(text, frame, needed=None):
    needed = np.ones(len(frame), bool) if needed is None else needed
    return Design.learn(Formula(text), frame, needed, locate)


def rows(design, frame):
    return design.rows(frame, np.ones(len(frame), bool), locate)


def raw(design, frame):
    return rows(design, frame).matrix @ design.from_raw.T


def test_formula_attributes():
    formula = Formula(RICH)
    assert formula.columns == ("x", "site", "year", "exposure", "ID")
    assert formula.group == "ID"
    assert Formula("x + z - z").columns == ("x",)
    assert Formula("x").group is None
    copy = pickle.loads(pickle.dumps(formula))
    assert {formula: 1}[copy] == 1
    assert copy.columns == formula.columns


@pytest.mark.parametrize(
    "written",
    ["Solar.R", "`Solar.R`", "`dist to water`", "yield", "µg", "`pi`", "C", "_1", "`2 m`"],
)
def test_any_column_name_works(frame, written):
    name = written.strip("`")
    frame[name] = frame["exposure"]
    design = learn(f"{written} + log({written}) + x", frame)
    assert design.formula.columns == (name, "x")
    assert design.terms == ("Intercept", name, f"log({name})", "x")
    assert_allclose(raw(design, frame)[:, 2], np.log(frame[name]))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("y ~ x", "right-hand side"),
        ("~ 0 + x", "intercept"),
        ("~ x - 1", "intercept"),
        ("~ (x | ID)", "random intercept"),
        ("~ (1 + x | ID)", "random intercept"),
        ("~ (1 | a) + (1 | b)", "one grouping"),
        ("~ x:(1 | ID)", "random intercept"),
        ("~ C(ID) + (1 | ID)", "both the group and a covariate"),
        ("~ x +", "misplaced"),
        ("~ log(x", "Expected"),
        ("~ .", "name the covariates"),
        ("~ x + x**2", r"inside I\(\)"),
        ("~ I(x^2)", r"with \*\*"),
        ("~ x:offset(z)", "interaction"),
        ("~ I(2 * offset(z))", "inside another"),
        ("~ log(bs(x))", "inside another"),
        ("~ I(3)", "reads no column"),
        ("~ lag(x)", "lag is not allowed"),
        ("~ log(x, z)", "takes one argument"),
        ("~ bs(x, df=z)", "plain number"),
        ("~ bs(x, _state=1)", "the options df"),
        ("~ C(site, Treatment('b'))", "levels= .* plain list"),
    ],
)
def test_bad_formulas(text, reason):
    with pytest.raises(ValueError, match=f"Cannot use the formula .*: .*{reason}"):
        Formula(text)


@pytest.mark.parametrize(
    "template",
    [
        "CODE",
        "{CODE}",
        "I(x + CODE)",
        "bs(x, df=CODE)",
        "C(x, levels=[CODE])",
        "CODE ~ x",
        "x + [CODE ~ x]",
        "I([CODE for i in x])",
        "I((lambda: CODE)())",
        "I(f'{CODE}')",
    ],
)
@pytest.mark.parametrize("code", ['open("PATH", "w")', 'np.savetxt("PATH", [1])()'])
def test_formulas_run_no_code(tmp_path, template, code):
    path = tmp_path / "written"
    with pytest.raises(ValueError, match="Cannot use the formula"):
        Formula(template.replace("CODE", code.replace("PATH", path.as_posix())))
    assert not path.exists()


@pytest.mark.parametrize("text", ["I(x[0])", "I((x).real)", "x.mean()", "I(x * 'a')", "log(*x)"])
def test_other_python_is_refused(text):
    with pytest.raises(ValueError, match="Cannot use the formula"):
        Formula(text)


@pytest.mark.parametrize(
    "text",
    [
        "1",
        "x + np.log(exposure) + I(x**2 / 3 - 1e-2)",
        "x * site",
        "site * sex",
        "x:site",
        "site / x",
        "bs(year, df=5) + poly(x, 2)",
        "bs(x, knots=[-0.5, 3], degree=2):sex",
        "center(x) + scale(year) + np.sin(2 * np.pi * year / 11)",
        "C(site, levels=['c', 'a', 'b'])",
    ],
)
def test_columns_agree_with_formulaic(frame, text):
    expected = formulaic.model_matrix(text, frame)
    design = learn(text, frame)
    assert sorted(design.terms) == sorted(expected.columns)
    assert_allclose(raw(design, frame), expected[list(design.terms)], atol=1e-9)


def test_cells_comparisons_and_numeric_levels(frame):
    assert len(learn("site:sex", frame).terms) == 6
    assert learn("C(dose)", frame).terms == ("Intercept", "C(dose)[T.2]", "C(dose)[T.4]")
    design = learn("I((site == 'a') & (x > 2)) + I(site != 'b')", frame)
    expected = [(frame.site == "a") & (frame.x > 2), frame.site != "b"]
    assert_allclose(raw(design, frame)[:, 1:], np.transpose(expected), atol=1e-12)


def test_standardised_matrix_and_raw_coefficients(frame):
    design = learn("x + year + I(year**2)", frame)
    matrix, offset, group = rows(design, frame)
    assert matrix.flags.c_contiguous
    assert offset is None
    assert group is None
    assert_allclose(matrix.T @ matrix / T, np.eye(4), atol=1e-9)
    coef = np.array([0.5, -1.0, 2.0, 0.3])
    users = np.column_stack([np.ones(T), frame.x, frame.year, frame.year**2])
    assert_allclose(users @ (coef @ design.to_raw), matrix @ coef, atol=1e-8)
    assert_allclose(coef @ design.to_raw @ design.from_raw, coef)


@pytest.mark.parametrize("text", ["x", "x + I(x**2)", "x * site", "bs(x, df=5)", "cr(x, df=3)"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_and_origin_do_not_matter(frame, text, unit):
    other = frame.assign(x=(frame.x + 273) * unit)
    expected = rows(learn(text, frame), frame).matrix
    assert_allclose(rows(learn(text, other), other).matrix, expected, atol=1e-7)


def test_rows_that_are_not_needed_may_hold_anything(frame):
    needed = np.arange(T) >= 2
    frame.loc[0] = np.nan
    frame.loc[1, ["site", "exposure", "year"]] = ["elsewhere", 0.0, np.inf]
    design = learn(RICH, frame, needed)
    matrix, offset, group = design.rows(frame, needed, locate)
    assert_array_equal(matrix[:2], np.eye(len(design.terms))[[0, 0]])
    assert_allclose(offset, [0, 0, *np.log(frame.exposure[2:])])
    assert design.typical_offset == pytest.approx(offset[2:].mean())
    assert design.groups == (3, 5, 7)
    assert group.dtype == np.int64
    assert list(group[[0, 2, 40, 80]]) == [0, 2, 0, 1]
    assert_array_equal(design.rows(frame, np.zeros(T, bool), locate).matrix[:, 1:], 0)


@pytest.mark.parametrize("text", [RICH, "cr(x, df=3) + poly(year, 2) + scale(dose)", "(1 | ID)"])
def test_a_design_is_frozen_and_can_be_rebuilt(frame, text):
    design = learn(text, frame, np.arange(T) % 4 > 0)
    expected = rows(design, frame).matrix
    assert_allclose(rows(design, frame[5:6]).matrix, expected[5:6], atol=1e-12)
    for copy in (learn(text, design.training), pickle.loads(pickle.dumps(design))):
        assert (copy.terms, copy.groups) == (design.terms, design.groups)
        assert_array_equal(rows(copy, frame).matrix, expected)


def test_categories_set_the_reference_level(frame):
    frame["site"] = pd.Categorical(frame.site, ["unused", "c", "b", "a"])
    assert learn("site", frame).terms == ("Intercept", "site[T.b]", "site[T.a]")


@pytest.mark.parametrize("dtype", [bool, "boolean", "Int64", "float32", object])
def test_numbers_of_any_type(frame, dtype):
    frame["z"] = (frame.x > 3).astype(float)
    other = frame.astype({"z": dtype})
    assert_array_equal(rows(learn("z", other), other).matrix, rows(learn("z", frame), frame).matrix)


def test_splines_beyond_the_learned_range(frame):
    def at(text, years):
        return rows(learn(text, frame), pd.DataFrame({"year": years})).matrix

    assert_allclose(at("bs(year, df=5)", [1800, 2100]), at("bs(year, df=5)", [1900, 2019]))
    natural = at("cr(year, df=4)", [2019, 2029, 2039])
    assert_allclose(np.diff(natural, n=2, axis=0), 0, atol=1e-9)
    assert_allclose(at("cc(year, df=4)", [2029]), at("cc(year, df=4)", [1910]))


@pytest.mark.parametrize(
    ("text", "z", "message"),
    [
        ("z", [0.1] * 6, "term z is constant"),
        ("z", ["a"] * 6, "term z is constant"),
        ("x + z", [32, 33.8, 35.6, 37.4, 39.2, 41], "term z is collinear"),
        ("z", [9, 1, 2, np.nan, 4, np.nan], "'z' is missing at row 3.*covariates="),
        ("(1 | z)", ["a", "a", None, "b", "b", "b"], "'z' is missing at row 2"),
        ("z", ["1", "2", "1,5", "3", "4", "5"], "'z' holds text.*'1,5' at row 2"),
        ("z", ["0", "1", "0", "n/a", "1", "0"], "'z' holds text.*'n/a' at row 3"),
        ("z", [1.0, 2.0, 3.0, 4.0, "low", 5.0], "'z' holds text.*'low' at row 4"),
        ("log(z)", list("ababab"), "'z' holds text"),
        ("z", pd.date_range("2020", periods=6), "'z' holds dates"),
        ("z", ["2020-01-01", "2020-01-02"] * 3, "'z' holds dates"),
        ("z", [1, 2, np.inf, 3, 4, 5], "term z is not finite at row 2"),
        ("center(log(z))", [1, 2, 3, 0, 4, 5], "not finite at row 3"),
        ("offset(log(z))", [1, 2, 3, 0, 4, 5], r"offset\(log\(z\)\) is not finite at row 3"),
        ("bs(z, df=50)", range(6), "too many coefficients"),
        ("x + z", list("abcdef"), "6 coefficients but only 5 rows"),
        ("C(z, levels=['a', 'b'])", list("ababca"), "unknown level 'c' at row 4"),
        ("zz", range(6), "column 'zz'.*Did you mean 'z'"),
    ],
)
def test_bad_covariates(text, z, message):
    frame = pd.DataFrame({"x": np.arange(6.0), "z": z})
    with pytest.raises(ValueError, match=message):
        learn(text, frame, np.arange(6) > 0)


def test_numerals_are_categories_on_request():
    frame = pd.DataFrame({"z": ["1", "2", "1", "2"]})
    assert learn("C(z)", frame).terms == ("Intercept", "C(z)[T.2]")


def test_new_data(frame):
    design = learn(RICH, frame)
    assert list(rows(design, frame[:2].assign(ID=[5, 99])).group) == [1, 3]
    with pytest.raises(ValueError, match="site has the unknown level 'd' at row 1"):
        rows(design, frame[:2].assign(site=["a", "d"]))
    with pytest.raises(ValueError, match=r"'x' is missing at row 1.*covariates="):
        rows(design, frame[:2].assign(x=[1, None]))


def test_along(frame):
    design = learn(f"{RICH} + C(dose)", frame)
    grid = design.along("year")
    assert_allclose(grid.year, np.linspace(1900, 2019, 100))
    assert_allclose(grid.x, frame.x.mean())
    assert set(grid.site) == {"b"}
    assert set(grid.dose) == {2}
    assert set(rows(design, grid).group) == {len(design.groups)}
    grid = design.along("site", at={"x": 0.0, "ID": 5})
    assert list(grid.site) == ["a", "b", "c"]
    assert set(grid.x) == {0}
    assert set(rows(design, grid).group) == {1}
    assert list(design.along("x", np.array([1.0, 2.0])).x) == [1, 2]
    with pytest.raises(ValueError, match="'sex' is not a column of the formula"):
        design.along("x", at={"sex": "f"})
