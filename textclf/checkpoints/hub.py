"""Turns the name of a checkpoint into a local folder, downloading it if need be."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import http_backoff, http_stream_backoff, httpx, tqdm

from textclf.checkpoints.encoder_table import pinned_revision
from textclf.checkpoints.files import optional_json
from textclf.checkpoints.sentence_modules import MODULES_FILE, POOLING_FILE, SENTENCE_FILES
from textclf.checkpoints.weight_files import (
    FAMILIES,
    GRAPHS,
    SAFETENSORS,
    STATIC_MODULE,
    encoder_files,
    files_in,
    graph_among,
    safetensors_among,
)
from textclf.errors import DownloadError, OfflineError, SettingsError, option
from textclf.findings import warn
from textclf.support.progress import working

logger = logging.getLogger("textclf")

# A whole copy of a checkpoint that is taking the place of another: see `writing.publish`.
STAGED = ".textclf-staged"

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt")
_SMALL_FILES = ["config.json", *TOKENIZER_FILES, *SENTENCE_FILES]
# As many as the hub library makes for a request of its own.
_RETRIES = 5
_OFFLINE_REMEDY = "Without a network, pass the folder of a checkpoint, or use --pretrained scratch."


def local_folder(name: str, progress: Callable[[float], None] | None = None, *, any_family: bool = False) -> Path:
    """`name` is a folder, or NAME[@REVISION] on the hub. `progress` replaces the bar, and gets the share so far."""
    if (path := Path(name).expanduser()).is_dir():
        return path / STAGED if (path / STAGED).is_dir() else path
    if path.exists():
        raise SettingsError(
            f"{name} is a file. Give {option('pretrained')} the folder that holds config.json; word vectors are for "
            "cnn and rnn."
        )
    with _explaining_errors(name):
        # A cached copy is used as it is: a resumed run must not meet a newer revision, nor wait for the network.
        if (cached := _cached_copy(name)) and (any_family or _has_encoder(cached)):
            return _with_sentence_files(name, cached)
        return _download(name, progress, any_family)


def is_downloaded(name: str) -> bool:
    """Whether the checkpoint's weights need no download."""
    return Path(name).expanduser().exists() or _cached_copy(name) is not None


def config_file(name: str) -> Path:
    """A checkpoint's config.json, without downloading the rest."""
    if Path(name).expanduser().exists():
        return local_folder(name) / "config.json"
    repository, revision = _split(name)
    with _explaining_errors(name):
        found = huggingface_hub.try_to_load_from_cache(repository, "config.json", revision=revision)
        if isinstance(found, str):
            return Path(found)
        fetch = partial(huggingface_hub.hf_hub_download, repository, "config.json", revision=revision)
        return _fetched(partial(fetch, token=_token(name)))


def _split(name: str) -> tuple[str, str | None]:
    repository, _, revision = name.partition("@")
    return repository, revision or pinned_revision(repository)


def _token(name: str) -> bool | None:
    """The hub library's `token`: False for a public checkpoint, and None, which means the user's, for any other."""
    repository, revision = _split(name)
    url = huggingface_hub.hf_hub_url(repository, "config.json", revision=revision)
    # This first request waits for a busy hub but not for a missing network, where a download would try for minutes.
    try:
        answer = http_backoff("HEAD", url, retry_on_exceptions=(), timeout=constants.DEFAULT_REQUEST_TIMEOUT)
    except (errors.OfflineModeIsEnabled, httpx.ConnectError, httpx.ConnectTimeout) as error:
        # A certificate that is turned down shows that there is a network.
        kind = DownloadError if "[SSL" in str(error) else OfflineError
        raise kind(_explanation(name, error)) from error
    return None if answer.is_client_error and answer.headers.get("X-Error-Code") != "EntryNotFound" else False


def _fetched(download: Callable[[], Any]) -> Path:
    """The hub library waits for a server error to pass on every request but that for a file's content."""
    for _ in range(_RETRIES):
        try:
            return Path(download())
        except errors.HfHubHTTPError as error:
            if not error.response.is_server_error:
                raise
            request, timeout = error.response.request, constants.HF_HUB_DOWNLOAD_TIMEOUT
            # This returns, without reading the file, once the hub answers again. It raises if the hub does not.
            with http_stream_backoff("GET", str(request.url), headers=request.headers, timeout=timeout):
                pass
    return Path(download())


def _cached_copy(name: str) -> Path | None:
    """The snapshot that has the weights and a tokenizer, even if it lacks smaller files."""
    repository, revision = _split(name)
    for folder, weights in product(("", f"{STATIC_MODULE}/"), ("model.safetensors", "config.json")):
        found = huggingface_hub.try_to_load_from_cache(repository, folder + weights, revision=revision)
        if isinstance(found, str):
            names = [path.name for path in Path(found).parent.iterdir()]
            shards = [int(match[1] or 1) for match in map(SAFETENSORS.fullmatch, names) if match]
            has_weights = len(shards) >= max(shards) if shards else graph_among(files_in(Path(found).parent))
            if has_weights and {"tokenizer.json", "vocab.txt"} & set(names):
                return Path(found).parents[bool(folder)]
    return None


def _has_encoder(cached: Path) -> bool:
    """A copy that was fetched for its token table lacks any ONNX graph."""
    return optional_json(cached / "config.json").get("model_type") in FAMILIES or bool(graph_among(files_in(cached)))


@contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except SettingsError:
        raise
    except Exception as error:
        # The hub library passes on whatever its HTTP client raises, which has no base class of its own here.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        raise DownloadError(_explanation(name, cause or error)) from error


def _explanation(name: str, error: BaseException) -> str:
    download, detail = f"The download of {name} from {constants.ENDPOINT}", str(error).strip().partition("\n")[0][:200]
    match error:
        case errors.HFValidationError():
            return f"{name} is neither a folder nor a hub name such as intfloat/e5-small-v2. Check the name."
        case errors.GatedRepoError():
            return f"{name} needs permission. Accept its terms on the hub, and set HF_TOKEN."
        case errors.RevisionNotFoundError():
            return f"{name}: the hub has no such revision. After @, give a commit, a tag or refs/pr/N."
        case errors.RepositoryNotFoundError():
            return f"There is no folder or public checkpoint named {name}. Check the spelling, or set HF_TOKEN."
        case errors.OfflineModeIsEnabled():
            return f"{name} is not in the cache, and HF_HUB_OFFLINE is set. Unset it. {_OFFLINE_REMEDY}"
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return f"{download} was refused ({error.server_message or detail}). Check the name, and renew HF_TOKEN."
        case errors.HfHubHTTPError():
            return f"{download} failed ({detail}). Try again later, or set HF_ENDPOINT to a mirror."
        case OSError(errno=int()):
            return f"{download} failed ({detail}). Set HF_HOME to a folder that can be written and has room."
    what = "stalled" if "Timeout" in type(error).__name__ else f"failed ({detail})"
    return f"{download} {what}. Check the connection and try again, or set HF_ENDPOINT to a mirror. {_OFFLINE_REMEDY}"


def _with_sentence_files(name: str, cached: Path) -> Path:
    """transformers and earlier releases share the cache, and leave out files that say how a sentence encoder runs."""
    fetch = partial(
        huggingface_hub.snapshot_download, _split(name)[0], revision=cached.name, allow_patterns=_SMALL_FILES
    )
    with suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
        # The hub library checks the copy against this list of its files.
        huggingface_hub.get_cached_repo_tree(_split(name)[0], revision=cached.name)
        fetch(local_files_only=True)
        return cached
    if (cached / MODULES_FILE).exists() and (cached / POOLING_FILE).exists():
        return cached
    try:
        with _explaining_errors(name):
            _fetched(partial(fetch, token=_token(name)))
    except OfflineError:
        warn(
            "pooling_unknown",
            f"The cached copy of {name} lacks {MODULES_FILE} or {POOLING_FILE}, and the hub cannot be asked. If it is "
            "a sentence-transformers model, it is pooled in another way than it was trained. Run once with a network.",
        )
    return cached


def _download(name: str, progress: Callable[[float], None] | None, any_family: bool) -> Path:
    (repository, revision), hub = _split(name), huggingface_hub.HfApi(token=_token(name))
    tree = hub.list_repo_tree(repository, revision=revision, recursive=True)
    sizes = {file.path: file.size for file in tree if isinstance(file, huggingface_hub.RepoFile)}
    if not (any_family and (weights := safetensors_among(list(sizes)))):
        config = json.loads(config_file(name).read_bytes()) if "config.json" in sizes else {}
        weights = encoder_files(name, list(sizes), config.get("model_type"))
    size = sum(sizes[file] for file in weights)
    logger.info("Downloading %s: %s MB, once, into %s", name, f"{size / 1e6:,.0f}", constants.HF_HUB_CACHE)
    with working(f"Downloading {name}", size) as advance:
        bar = _reporting_bar(progress, advance, size)
        # A graph comes after the files of its weights, so that a cached graph is a whole one.
        for file in sorted(weights, key=GRAPHS.__contains__):
            # In this thread Ctrl-C ends it at once. The pool of `snapshot_download` would be waited for.
            path = _fetched(partial(hub.hf_hub_download, repository, file, revision=revision, tqdm_class=bar))
            # A branch may move during the download, so the other files come from the commit of the first.
            revision = path.parents[file.count("/")].name
    quiet = _reporting_bar(lambda share: None, lambda count: None, size)
    rest = partial(hub.snapshot_download, repository, revision=revision, allow_patterns=_SMALL_FILES, tqdm_class=quiet)
    return _fetched(rest)


def _reporting_bar(progress: Callable[[float], None] | None, advance: Callable[[float], None], size: int) -> type[tqdm]:
    """A bar that tells `advance` of the bytes that arrive. With `progress`, it tells that the share, and is hidden."""
    # One bar counts the bytes received and another those written.
    arrived: dict[int, float] = {}

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            # With None, it is shown only on a terminal.
            super().__init__(*arguments, **options | {"disable": True if progress else None})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            earlier = max(arrived.values(), default=0)
            arrived[id(self)] = arrived.get(id(self), 0) + (n or 0)
            advance(max(arrived.values()) - earlier)
            if progress:
                progress(min(1.0, max(arrived.values()) / max(size, 1)))

    return Bar
