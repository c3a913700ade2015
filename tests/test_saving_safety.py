"""Interrupted saves, and files that are damaged, foreign, newer or edited."""

import json
import os
import pickle
import stat
import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from truth import D, M

import bayeshmm as bh


class Scaled(bh.Exponential):
    """A user's family, with an argument that its `config` leaves out."""

    def __init__(self, unit, **options):
        super().__init__(**options)
        self.unit = unit


class Waiting(bh.Exponential):
    """A user's family."""


WAITS = {"initial": M["initial"], "transition": M["transition"], "lam": [1.0, 0.2]}


@pytest.fixture
def fit():
    return bh.HMM(bh.Normal(), 2).evaluate(D, M)


@pytest.fixture
def path(tmp_path, fit):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def rewrite(path, change):
    """Edit the description or the tree, as any netCDF tool could."""
    tree = xr.load_datatree(path, engine="h5netcdf")
    description = json.loads(tree["bayeshmm"].attrs["description"])
    change(description, tree)
    tree["bayeshmm"].attrs["description"] = json.dumps(description)
    tree.to_netcdf(path, engine="h5netcdf")


HALTING_SAVE = """
import sys, h5netcdf, bayeshmm as bh

create, made = h5netcdf.Group.create_variable, []

def halting(group, *args, **kwargs):
    made.append(create(group, *args, **kwargs))
    if len(made) == 5:
        group.flush()
        print("midway", flush=True)
        sys.stdin.read()
    return made[-1]

h5netcdf.Group.create_variable = halting
bh.load(sys.argv[1]).with_data([1.0, 2.0]).save(sys.argv[1])
"""


def test_killing_the_process_during_save_leaves_the_earlier_file(path, fit):
    before, pipe = path.read_bytes(), subprocess.PIPE
    command = [sys.executable, "-c", HALTING_SAVE, path]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:
        said = child.stdout.readline()
        child.kill()
    assert said == "midway\n"
    assert path.read_bytes() == before
    assert bh.load(path).loglik == fit.loglik
    (half_written,) = path.parent.glob(".fit.nc.*.tmp")
    with pytest.raises(ValueError, match="damaged"):
        bh.load(half_written)


def test_a_failed_save_leaves_the_earlier_file_and_no_other(path, fit, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit.with_data([1.0]).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and POSIX permissions")
def test_saving_again_keeps_links_and_permissions(path, fit):
    link = path.with_name("latest.nc")
    link.symlink_to(path)
    path.chmod(0o640)
    fit.with_data([1.0]).save(link)
    assert link.is_symlink()
    assert bh.load(path).n_obs == 1
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_paths_that_cannot_be_used(tmp_path, fit):
    with pytest.raises(IsADirectoryError, match="is a folder"):
        fit.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        fit.save(tmp_path / "absent" / "fit.nc")
    with pytest.raises(FileNotFoundError):
        bh.load(tmp_path / "absent.nc")


def test_a_label_with_no_safe_form_is_refused(path):
    data = pd.Series([0.0, 1.0], index=[frozenset("a"), frozenset("b")])
    with pytest.raises(TypeError, match=r"Cannot save the label .* frozenset"):
        bh.HMM(bh.Normal(), 2).evaluate(data, M).save(path)


@pytest.mark.parametrize("share", [0, 0.0001, 0.01, 0.5, 0.99])
def test_a_file_cut_short(path, share):
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match=r"fit\.nc is damaged or incomplete"):
        bh.load(path)


def test_any_changed_bit_is_noticed(path):
    whole = path.read_bytes()
    for place in range(8, len(whole) - 81, len(whole) // 50):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        with pytest.raises(ValueError, match="checksum does not match"):
            bh.load(path)


def test_foreign_files(path, fit):
    path.write_bytes(pickle.dumps(fit))
    with pytest.raises(ValueError, match="not a netCDF-4 file"):
        bh.load(path)
    az.from_dict({"posterior": {"mu": np.ones((1, 3))}}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match=r"not one that bayeshmm.*az\.from_netcdf"):
        bh.load(path)


def test_a_newer_file(path):
    rewrite(path, lambda _, tree: tree.attrs.update(bayeshmm_format_version=2))
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        bh.load(path)


def test_a_copy_by_a_netcdf_tool_and_an_added_group_still_load(path, fit):
    xr.Dataset({"note": 1}).to_netcdf(path, mode="a", group="mine", engine="h5netcdf")
    assert bh.load(path).loglik == fit.loglik
    rewrite(path, lambda description, _: description.update(later_addition=1))
    assert bh.load(path).loglik == fit.loglik


def with_array(where, values):
    def change(description, tree):
        group, about = where(description)
        arrays = tree[f"bayeshmm/{group}"].to_dataset()
        dims = [f"other_{axis}" for axis in range(np.ndim(values))]
        tree[f"bayeshmm/{group}"] = arrays.assign({about["key"]: (dims, values)})

    return change


def ends(description):
    return "data", description["data"]["grid"]["ends"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, _: d.pop("parameters"), "lacks 'parameters'"),
        (lambda d, _: d["model"].update(n_states=3), "has shape"),
        (lambda d, _: d["model"].update(n_states=10**9), "200"),
        (lambda d, _: d["result"].update(kind="forest"), "unknown kind of result"),
        (lambda d, _: d["model"].update(step=["module", "os"]), "unknown kind of label"),
        (with_array(lambda d: ("arrays", d["parameters"]["mu"]), np.ones((2, 2))), "has shape"),
        (with_array(ends, [4000]), "do not agree"),
        (with_array(ends, [50, 40]), "do not agree"),
    ],
)
def test_parts_that_do_not_fit_together(path, change, message):
    rewrite(path, change)
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        bh.load(path)


@pytest.mark.parametrize(
    "formula", ["~ open({!r}, 'w')", "~ I(__import__('os').mkdir({!r}))", "~ {{np.save({!r}, 1)}}"]
)
def test_a_formula_in_a_file_is_not_run(path, formula):
    text = formula.format(str(path.with_name("ran")))
    rewrite(path, lambda d, _: d["model"].update(transition=text))
    with pytest.raises(ValueError, match="Cannot use the formula"):
        bh.load(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("built_in", [True, False])
@pytest.mark.parametrize("name", ["os.mkdir", "__builtins__", "base", "Waiting"])
def test_a_family_name_in_a_file_reaches_nothing_that_was_not_given(path, name, built_in):
    family = {"$family": name, "built_in": built_in, "options": {"path": f"{path}.ran"}}
    rewrite(path, lambda d, _: d["model"]["emission"][0].update(family=family))
    with pytest.raises(ValueError, match=f"family '{name}'"):
        bh.load(path)
    assert list(path.parent.iterdir()) == [path]


def test_own_families(path):
    bh.HMM(Waiting(), 2).evaluate([1.0, 4.0], WAITS).save(path)
    with pytest.raises(ValueError, match=r"families=\[Waiting\]"):
        bh.load(path)
    for given in (Waiting, [Waiting], [Scaled("s"), Waiting()], {"Waiting": Waiting}):
        assert type(bh.load(path, families=given).model.emission) is Waiting
    with pytest.raises(TypeError, match="subclasses or instances of Family"):
        bh.load(path, families="Waiting")


def test_an_own_family_that_its_options_cannot_rebuild(path):
    bh.HMM(Scaled("hours"), 2).evaluate([1.0, 4.0], WAITS).save(path)
    with pytest.raises(ValueError, match="Pass an instance"):
        bh.load(path, families=Scaled)
    assert bh.load(path, families=Scaled("hours")).model.emission.unit == "hours"
