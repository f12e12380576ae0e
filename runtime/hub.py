"""Downloads of weights, and models from repositories that have a `hubconf.py`. The cache is PyTorch's own folder."""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import importlib.util
import os
import re
import runpy
import shutil
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import quote, urlparse
from urllib.request import Request, urlopen

from gradsmith import serialization
from gradsmith._compat.absences import explain_absences
from gradsmith._disk.files import replacing

__all__ = ["download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url", "set_dir"]

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
"""Finds the start of a file's SHA-256 in its name."""
_ARCHIVE_URL = "https://github.com/{owner}/{name}/zipball/{ref}"
_TRUSTED_OWNERS = ("facebookincubator", "facebookresearch", "fairinternal", "pytorch")
_SILENCE_SECONDS = 300
_folder: str | None = None


class tqdm:
    """A count of progress on the standard error stream. Libraries import it from here, with tqdm's arguments."""

    def __init__(
        self, iterable: Iterable[Any] = (), total: int | None = None, disable: bool = False, **looks: object
    ) -> None:
        self.n, self.total, self.disable, self._iterable, self._shown_at = 0, total, disable, iterable, 0.0

    def update(self, n: int = 1) -> None:
        self.n += n
        if not self.disable and (time.monotonic() > self._shown_at + 0.5 or self.n == self.total):
            self._shown_at = time.monotonic()
            sys.stderr.write(f"\r{self.n / self.total:.1%}" if self.total else f"\r{self.n}")

    def __iter__(self) -> Iterator[Any]:
        with self:
            for item in self._iterable:
                yield item
                self.update()

    def close(self) -> None:
        if self._shown_at:
            sys.stderr.write("\n")
        self._shown_at, self.disable = 0.0, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _get_torch_home() -> str:
    usual = os.path.join(os.getenv("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.expanduser(os.getenv("TORCH_HOME", usual))


def get_dir() -> str:
    """The folder for downloads: that of `set_dir`, or `hub` in $TORCH_HOME, which is `~/.cache/torch` by default."""
    return _folder or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    global _folder
    _folder = os.path.expanduser(d)


def download_url_to_file(url: str, dst: str, hash_prefix: str | None = None, progress: bool = True) -> None:
    """`dst` appears only once all of it has come, and its SHA-256 begins with `hash_prefix`."""
    request, digest = Request(url, headers={"User-Agent": "torch.hub"}), hashlib.sha256()
    with urlopen(request, timeout=_SILENCE_SECONDS) as response, replacing(os.path.expanduser(dst)) as draft:
        promised = int(response.headers.get("Content-Length") or 0)
        with open(draft, "wb") as file, tqdm(total=promised, disable=not progress) as count:
            while block := response.read(1 << 17):
                digest.update(block)
                count.update(file.write(block))
        if count.n < promised:
            raise RuntimeError(f"the download of {url} ended after {count.n} of its {promised} bytes")
        if hash_prefix is not None and not digest.hexdigest().startswith(hash_prefix):
            raise RuntimeError(f'invalid hash value for {url}: expected "{hash_prefix}", got "{digest.hexdigest()}"')


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """Downloads a checkpoint, unless `model_dir` has it already, and loads it.

    With `check_hash`, a name such as `model-1a2b3c4d.pth` gives the start of the file's SHA-256.
    """
    folder = Path(model_dir or os.path.join(get_dir(), "checkpoints"))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / (file_name or os.path.basename(urlparse(url).path))
    if not path.is_file():
        sys.stdout.write(f'Downloading: "{url}" to {path}\n')
        named_hash = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, str(path), named_hash[1] if named_hash else None, progress)
    # Before checkpoints were zip files themselves, some were published as the one member of a zip file.
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as scratch:
            if len(members := archive.namelist()) == 1:
                return serialization.load(archive.extract(members[0], scratch), map_location, weights_only=weights_only)
    return serialization.load(path, map_location, weights_only=weights_only)


def _check_trust(owner: str, name: str, trust_repo: bool | str) -> None:
    listing = Path(get_dir(), "trusted_list")
    is_known = listing.exists() and f"{owner}_{name}" in listing.read_text().split()
    if trust_repo == "check" and (is_known or owner in _TRUSTED_OWNERS):
        return
    question = f"{owner}/{name} will run its own code on this machine. Trust it from now on (y/N)? "
    if trust_repo is not True and input(question).lower() not in ("y", "yes"):
        raise RuntimeError(f"the repository {owner}/{name} is not trusted")
    if not is_known:
        with listing.open("a") as file:
            file.write(f"{owner}_{name}\n")


def _checkout(github: str, force_reload: bool, trust_repo: bool | str, skip_validation: bool, verbose: bool) -> str:
    if not (parts := re.fullmatch(r"([\w-][\w.-]*)/([\w.-]+)(?::(\S+))?", github)):
        raise ValueError(f'a repository is named "owner/name" or "owner/name:ref", not {github!r}')
    owner, name, ref = parts.groups()
    if not skip_validation and ref and re.fullmatch("[0-9a-f]{7,40}", ref):
        raise ValueError(f"the commit {ref} may be a fork's; name a branch or a tag, or pass skip_validation=True")
    os.makedirs(get_dir(), exist_ok=True)
    _check_trust(owner, name, trust_repo)
    refs = [ref] if ref else ["main", "master"]
    folders = {each: os.path.join(get_dir(), f"{owner}_{name}_{each.replace('/', '_')}") for each in refs}
    if not force_reload and (cached := next(filter(os.path.isdir, folders.values()), None)):
        if verbose:
            sys.stderr.write(f"Using cache found in {cached}\n")
        return cached
    with tempfile.TemporaryDirectory(dir=get_dir()) as scratch:
        for each in refs:
            try:
                url = _ARCHIVE_URL.format(owner=owner, name=name, ref=quote(each))
                download_url_to_file(url, f"{scratch}/archive.zip", progress=False)
                break
            except HTTPError as error:
                if error.code != 404 or each == refs[-1]:
                    raise
        shutil.unpack_archive(f"{scratch}/archive.zip", f"{scratch}/unpacked")
        (top,) = Path(scratch, "unpacked").iterdir()
        shutil.rmtree(folders[each], ignore_errors=True)
        top.rename(folders[each])
    return folders[each]


@contextlib.contextmanager
def _entry_points(folder: str) -> Iterator[dict[str, Any]]:
    """Inside it, the repository's own modules can be imported."""
    sys.path.insert(0, folder)
    try:
        names = runpy.run_path(os.path.join(folder, "hubconf.py"), run_name="hubconf")
        if absent := [name for name in names.get("dependencies", ()) if importlib.util.find_spec(name) is None]:
            raise RuntimeError(f"Missing dependencies: {', '.join(absent)}")
        yield {name: value for name, value in names.items() if callable(value) and not name.startswith("_")}
    finally:
        sys.path.remove(folder)


def _entry_point(entries: dict[str, Any], model: str) -> Any:
    if model not in entries:
        raise RuntimeError(f"Cannot find callable {model} in hubconf; it has {', '.join(entries)}")
    return entries[model]


def load(
    repo_or_dir: str,
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: bool | str = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Calls a function of the `hubconf.py` of a GitHub repository, or of a folder if `source` is "local"."""
    if source.lower() not in ("github", "local"):
        raise ValueError(f'source must be "github" or "local", not {source!r}')
    if source.lower() == "github":
        repo_or_dir = _checkout(repo_or_dir, force_reload, trust_repo, skip_validation, verbose)
    with _entry_points(os.fspath(repo_or_dir)) as entries:
        return _entry_point(entries, model)(*args, **kwargs)


def list(
    github: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: bool | str = "check",
    verbose: bool = True,
) -> builtins.list[str]:
    """The names that `load` takes for a repository."""
    with _entry_points(_checkout(github, force_reload, trust_repo, skip_validation, verbose)) as entries:
        return sorted(entries)


def help(
    github: str, model: str, force_reload: bool = False, skip_validation: bool = False, trust_repo: bool | str = "check"
) -> str | None:
    """The docstring of one of a repository's functions."""
    with _entry_points(_checkout(github, force_reload, trust_repo, skip_validation, True)) as entries:
        text: str | None = _entry_point(entries, model).__doc__
        return text


explain_absences(__name__)
