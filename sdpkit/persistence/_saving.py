"""The container of a model file: a zip of one JSON manifest and the files that it refers to."""

import io
import json
import os
import stat
import uuid
import warnings
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

import sdpkit
from sdpkit.persistence import _format_1, _skops
from sdpkit.persistence._manifest import Decoder, Encoder

FORMAT_VERSION = 2
MANIFEST_NAME = "sdpkit.json"


def save_model(model: Any, path: str | os.PathLike) -> None:
    """Save a fitted estimator or pipeline, without pickle.

    The file is written atomically, and loads in every later release, with or without a GPU.

    Parameters
    ----------
    model : estimator
        The fitted estimator or pipeline.
    path : path
        The file, by convention ``*.sdpkit``. An existing one is replaced, and keeps its
        permissions.
    """
    check_is_fitted(model)
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The directory {path.parent} does not exist. Create it first.")
    encoder, buffer = Encoder(), io.BytesIO()
    tree = encoder.encode_value(model)
    manifest = {"format": FORMAT_VERSION, "sdpkit": sdpkit.__version__, "model": tree}
    untrusted: set[str] = set()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST_NAME, json.dumps(manifest, allow_nan=False))
        for name, data in encoder.files.items():
            archive.writestr(name, data)
            if name.endswith(".skops"):
                untrusted |= _skops.find_untrusted_types(data)
    _write_atomically(path, buffer.getvalue())
    if untrusted:
        message = f"To open {path}, load_model will need trusted={sorted(untrusted)}."
        warnings.warn(message, stacklevel=2)


def _write_atomically(path: Path, data: bytes) -> None:
    """Write a temporary file and rename it. A replaced file keeps its mode, group and owner."""
    existing = path.stat() if path.exists() else None
    mode = 0o666 if existing is None else 0o600  # private until the permissions are copied
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if existing is not None:
            with suppress(AttributeError, OSError):  # on Windows, or without the permission
                os.chown(temporary, -1, existing.st_gid)
                os.chown(temporary, existing.st_uid, -1)
            temporary.chmod(stat.S_IMODE(existing.st_mode))
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def load_model(path: str | os.PathLike, *, trusted: Sequence[str] = ()) -> Any:
    """Load a model that :func:`save_model` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : path
        The file.
    trusted : sequence of str, default=()
        Full names of further types that the file may hold, such as your own estimators. Such
        types can run code as they load, so name only those that you know.

    Raises
    ------
    ValueError
        If the file is damaged, is from a newer format, or holds an untrusted type.
    """
    data = Path(path).expanduser().read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        manifest = json.loads(files[MANIFEST_NAME])
        version, release = int(manifest["format"]), manifest["sdpkit"]
    except Exception as error:  # zipfile, zlib and json raise many types for a damaged file
        raise ValueError(
            f"{path} is truncated or damaged, or was not written by save_model ({error}). "
            "Copy or save it again."
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has the newer format {version}, from sdpkit {release}; this release reads up "
            f"to format {FORMAT_VERSION}. Upgrade sdpkit."
        )
    try:
        if version == 1:
            return _format_1.load_files(files, trusted)
        return Decoder(files, trusted).decode_node(manifest["model"])
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Copy or save it again.") from error
