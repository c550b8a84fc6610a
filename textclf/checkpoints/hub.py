"""Turns the name of a checkpoint into a local folder, downloading it if need be."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import tqdm

from textclf.checkpoints.sentence_modules import MODULES_FILE, POOLING_FILE, SENTENCE_FILES
from textclf.errors import SettingsError
from textclf.findings import warn

logger = logging.getLogger("textclf")

# A whole copy of a checkpoint that is taking the place of another: see `writing.publish`.
STAGED = ".textclf-staged"

# The folder in which sentence-transformers keeps a model that is only a token table.
STATIC_MODULE = "0_StaticEmbedding"

FAMILIES = ("bert", "camembert", "distilbert", "electra", "ernie", "mpnet", "roberta", "xlm-roberta")
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt")
_FILES = ["config.json", "model.safetensors", "model-*.safetensors", *TOKENIZER_FILES, *SENTENCE_FILES]
_WEIGHTS = re.compile(r"model(?:-\d+-of-(\d+)|-.*)?\.safetensors")
_OFFLINE_REMEDY = "Without a network, pass the folder of a checkpoint, or use --pretrained scratch."


def local_folder(name: str, progress: Callable[[float], None] | None = None, *, any_family: bool = False) -> Path:
    """`name` is a folder, or NAME[@REVISION] on the hub. `progress` replaces the bar, and gets the share so far."""
    if (path := Path(name).expanduser()).is_dir():
        return path / STAGED if (path / STAGED).is_dir() else path
    if path.exists():
        raise SettingsError(
            f"{name} is a file. Give --pretrained the folder that holds config.json; word vectors are for cnn and rnn."
        )
    with _explaining_errors(name):
        # A cached copy is used as it is: a resumed run must not meet a newer revision, nor wait for the network.
        cached = _cached_copy(name)
        return _with_sentence_files(name, cached) if cached else _download(name, progress, any_family)


def is_at_hand(name: str) -> bool:
    """Whether the checkpoint's weights need no download."""
    return Path(name).expanduser().exists() or _cached_copy(name) is not None


def config_file(name: str) -> Path:
    """A checkpoint's config.json, without downloading the rest."""
    if Path(name).expanduser().exists():
        return local_folder(name) / "config.json"
    repository, revision = _split(name)
    download = partial(huggingface_hub.hf_hub_download, repository, "config.json", revision=revision)
    with _explaining_errors(name):
        with suppress(errors.LocalEntryNotFoundError):
            return Path(str(download(local_files_only=True)))
        _file_names(name)
        return Path(str(download()))


def _split(name: str) -> tuple[str, str | None]:
    repository, _, revision = name.partition("@")
    return repository, revision or None


def _file_names(name: str) -> list[str]:
    """This fails at once without a network, where a download would try again and again."""
    repository, revision = _split(name)
    timeout = huggingface_hub.constants.DEFAULT_REQUEST_TIMEOUT
    siblings = huggingface_hub.model_info(repository, revision=revision, timeout=timeout).siblings
    return [file.rfilename for file in siblings or []]


def _cached_copy(name: str) -> Path | None:
    """The snapshot that has the weights and a tokenizer, even if it lacks smaller files."""
    repository, revision = _split(name)
    for folder, weights in product(("", f"{STATIC_MODULE}/"), ("model.safetensors", "config.json")):
        found = huggingface_hub.try_to_load_from_cache(repository, folder + weights, revision=revision)
        if isinstance(found, str):
            names = [path.name for path in Path(found).parent.iterdir()]
            shards = [int(match[1] or 1) for match in map(_WEIGHTS.fullmatch, names) if match]
            if shards and len(shards) >= max(shards) and {"tokenizer.json", "vocab.txt"} & set(names):
                return Path(found).parents[bool(folder)]
    return None


@contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError:
        raise SettingsError(
            f"{name} is neither a folder nor a hub name such as intfloat/e5-small-v2. Check --pretrained."
        ) from None
    except errors.GatedRepoError:
        raise SettingsError(f"{name} needs permission. Accept its terms on the hub, and set HF_TOKEN.") from None
    except errors.RevisionNotFoundError:
        raise SettingsError(
            f"{name}: the hub has no such revision. After @, give a commit, a tag or refs/pr/N."
        ) from None
    except errors.RepositoryNotFoundError:
        raise SettingsError(f"There is no folder or public checkpoint named {name}. Check the spelling.") from None
    except errors.OfflineModeIsEnabled:
        raise SettingsError(
            f"{name} is not in the cache, and HF_HUB_OFFLINE is set. Unset it. {_OFFLINE_REMEDY}"
        ) from None
    except SettingsError:
        raise
    except Exception as error:
        # The hub library passes on whatever its HTTP client raises, which has no base class of its own here.
        cause = error.__cause__ or error
        kind, first_line = type(cause).__name__, str(cause).strip().partition("\n")[0]
        what = "stalled" if "timeout" in kind.lower() else f"failed ({kind}: {first_line[:200]})"
        raise SettingsError(
            f"The download of {name} from {huggingface_hub.constants.ENDPOINT} {what}. Check the connection and try "
            f"again, or set HF_ENDPOINT to a mirror. {_OFFLINE_REMEDY}"
        ) from error


def require_safetensors(name: str, files: Sequence[str]) -> None:
    if any(_WEIGHTS.fullmatch(file.removeprefix(f"{STATIC_MODULE}/")) for file in files):
        return
    if any(file.endswith(".pdparams") for file in files):
        raise SettingsError(
            f"{name} is a Paddle checkpoint. Convert it with the script of github.com/nghuyong/ERNIE-Pytorch, "
            "save it with transformers' save_pretrained, and pass that folder."
        )
    if any(file.endswith((".bin", ".pt", ".pth")) for file in files):
        raise SettingsError(
            f"{name} has its weights only as a pickle, which can run code, so textclf does not open it. The hub "
            "often has a conversion, as a pull request named 'Adding safetensors variant': for number N, pass "
            f"{name.partition('@')[0]}@refs/pr/N. Or, if you trust it, call transformers' from_pretrained and then "
            "save_pretrained(folder) on AutoModel and on AutoTokenizer, and pass that folder."
        )
    raise SettingsError(f"{name} has no model.safetensors. Give --pretrained a checkpoint of the transformers library.")


def require_family(name: str, config: dict[str, object]) -> str:
    if (family := config.get("model_type")) not in FAMILIES:
        raise SettingsError(f"{name} is a {family!r} model, and textclf's encoder can be {', '.join(FAMILIES)}.")
    return str(family)


def _with_sentence_files(name: str, cached: Path) -> Path:
    """transformers and earlier releases share the cache, and leave out files that say how a sentence encoder runs."""
    fetch = partial(huggingface_hub.snapshot_download, _split(name)[0], revision=cached.name, allow_patterns=_FILES)
    with suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
        # The hub library checks the copy against this list of its files.
        huggingface_hub.get_cached_repo_tree(_split(name)[0], revision=cached.name)
        fetch(local_files_only=True)
        return cached
    if (cached / MODULES_FILE).exists() and (cached / POOLING_FILE).exists():
        return cached
    try:
        with _explaining_errors(name):
            _file_names(name)
            fetch()
    except SettingsError:
        warn(
            "pooling_unknown",
            f"The cached copy of {name} lacks {MODULES_FILE} or {POOLING_FILE}, and the hub cannot be asked. If it is "
            "a sentence-transformers model, it is pooled in another way than it was trained. Run once with a network.",
        )
    return cached


def _download(name: str, progress: Callable[[float], None] | None, any_family: bool) -> Path:
    (repository, revision), files = _split(name), _file_names(name)
    require_safetensors(name, files)
    if not any_family:
        require_family(name, json.loads(config_file(name).read_bytes()) if "config.json" in files else {})
    weights = [file for file in files if _WEIGHTS.fullmatch(file.removeprefix(f"{STATIC_MODULE}/"))]
    urls = [huggingface_hub.hf_hub_url(repository, file, revision=revision) for file in weights]
    timeout = huggingface_hub.constants.DEFAULT_REQUEST_TIMEOUT
    size = sum(huggingface_hub.get_hf_file_metadata(url, timeout=timeout).size or 0 for url in urls)
    logger.info(
        "Downloading %s: %s MB, once, into %s", name, f"{size / 1e6:,.0f}", huggingface_hub.constants.HF_HUB_CACHE
    )
    bar = _reporting_bar(progress, size) if progress else None
    for file in weights:
        # In this thread Ctrl-C ends it at once. The pool of `snapshot_download` would be waited for.
        path = huggingface_hub.hf_hub_download(repository, file, revision=revision, tqdm_class=bar)
        # A branch may move during the download, so the other files come from the commit of the first.
        revision = Path(str(path)).parents[file.count("/")].name
    quiet = _reporting_bar(lambda share: None, size)
    return Path(
        str(huggingface_hub.snapshot_download(repository, revision=revision, allow_patterns=_FILES, tqdm_class=quiet))
    )


def _reporting_bar(progress: Callable[[float], None], size: int) -> type[tqdm]:
    # One bar counts the bytes received and another those written.
    arrived: dict[int, float] = {}

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})
            self._counts_bytes = options.get("unit") == "B"

        def update(self, n: float | None = 1) -> None:
            if self._counts_bytes:
                arrived[id(self)] = arrived.get(id(self), 0) + (n or 0)
                progress(min(1.0, max(arrived.values()) / max(size, 1)))

    return Bar
