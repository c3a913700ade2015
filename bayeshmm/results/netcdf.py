"""The container of a saved result: one netCDF file, written whole or not at all."""

import hashlib
import json
import os
import secrets
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1

type Arrays = dict[str, np.ndarray]

_GROUP = "bayeshmm"
# The checksum follows the netCDF data, so that it can be tested before HDF5 parses a damaged
# file, which can crash it. netCDF readers ignore trailing bytes.
_SEAL = b"\nbayeshmm sha256 "
_SEAL_SIZE = len(_SEAL) + 64
_HDF5 = b"\x89HDF\r\n\x1a\n"
_CHUNK = 1 << 20


def write(
    path: Path, tree: "xr.DataTree", description: Mapping[str, Any], stores: Mapping[str, Arrays]
) -> None:
    """Write ArviZ groups, a description, and the named stores of arrays that it refers to."""
    import xarray as xr

    tree = tree.copy()
    tree.attrs = {"bayeshmm_format_version": FORMAT_VERSION}
    text = json.dumps(description, allow_nan=False)
    tree[_GROUP] = xr.Dataset(attrs={"description": text})
    for name, arrays in stores.items():
        variables = {
            key: ([f"n{n}_{i}" for i, n in enumerate(a.shape)], a) for key, a in arrays.items()
        }
        tree[f"{_GROUP}/{name}"] = xr.Dataset(variables)

    path = path.resolve()  # Write through a link, and leave the link in place.
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a file's name, such as 'fit.nc'.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {path.parent} does not exist.")
    temporary = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.tmp")
    # Not mkstemp, whose files only their owner can read, whatever the umask.
    temporary.touch(0o600 if path.exists() else 0o666, exist_ok=False)
    try:
        with warnings.catch_warnings():  # The user's names are kept, and this engine reads them.
            warnings.filterwarnings("ignore", ".* has a space in its name")
            tree.to_netcdf(temporary, engine="h5netcdf")
        with temporary.open("r+b") as file:
            digest = _digest(file, temporary.stat().st_size)
            file.seek(0, os.SEEK_END)
            file.write(_SEAL + digest)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def read(path: Path) -> tuple[dict[str, Any], dict[str, Arrays]]:
    """The description and the stores of a file that `write` wrote."""
    import h5py

    _verify(path)
    try:
        # Not h5netcdf, which prints a second error of its own after a damaged file.
        with h5py.File(path, "r") as file:
            version = np.asarray(file.attrs.get("bayeshmm_format_version")).item()
            if version == FORMAT_VERSION:
                stores = {
                    name: {key: array[...] for key, array in store.items() if not array.is_scale}
                    for name, store in file[_GROUP].items()
                }
                return json.loads(np.asarray(file[_GROUP].attrs["description"]).item()), stores
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise damaged(path, str(error)) from error
    if version is None:
        raise ValueError(
            f"{path} is a netCDF file, but not one that bayeshmm's save() wrote. For plain ArviZ "
            "data, use az.from_netcdf."
        )
    raise ValueError(
        f"{path} has format version {version}, and this release of bayeshmm reads up to version "
        f"{FORMAT_VERSION}. Upgrade bayeshmm to open it."
    )


def damaged(path: Path, reason: str) -> ValueError:
    """The error for a file that cannot be trusted."""
    return ValueError(
        f"{path} is damaged or incomplete: {reason.rstrip('.')}. Copy or save it again."
    )


def _verify(path: Path) -> None:
    with path.open("rb") as file:
        size, start = path.stat().st_size, file.read(len(_HDF5))
        file.seek(max(size - _SEAL_SIZE, 0))
        seal = file.read()
        # A copy made by a netCDF tool has no seal.
        if seal.startswith(_SEAL) and seal[len(_SEAL) :] != _digest(file, size - _SEAL_SIZE):
            raise damaged(path, "its checksum does not match")
    if _HDF5.startswith(start) and start != _HDF5:
        raise damaged(path, f"it has only {size} bytes")
    if start != _HDF5:
        raise ValueError(f"{path} is not a netCDF-4 file, so bayeshmm's save() did not write it.")


def _digest(file: BinaryIO, size: int) -> bytes:
    """The SHA-256 of the first `size` bytes, in hexadecimal."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, size, _CHUNK):
        digest.update(file.read(min(_CHUNK, size - start)))
    return digest.hexdigest().encode()
