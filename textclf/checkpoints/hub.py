"""Turns the name of a checkpoint into a local folder, downloading it if need be."""

import json
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import tqdm

from textclf.errors import SettingsError
from textclf.findings import warn

logger = logging.getLogger("textclf")

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# A whole copy of a checkpoint that is taking the place of another: see `writing.publish`.
STAGED = ".textclf-staged"

FAMILIES = ("bert", "distilbert", "ernie", "roberta", "xlm-roberta")
POOLING_FILE = "1_Pooling/config.json"
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt")
_FILES = ["config.json", "model.safetensors", "model-*.safetensors", POOLING_FILE, *TOKENIZER_FILES]
# Frequent in English, and rare in other languages of the Latin script.
_ENGLISH_WORDS = re.compile(
    r"\b(the|and|of|you|it|that|with|this|what|my|how|are|not|have|but|be|can|from|your|why|new|after|out|up|says)\b"
)
_ENGLISH_SHARE = 0.03
_TEXTS_TO_JUDGE = 2000
_OFFLINE_REMEDY = "Without a network, pass the folder of a checkpoint, or use --pretrained scratch."


def default_checkpoint(texts: Sequence[str]) -> str:
    """The small English checkpoint if the texts are nearly all English, and otherwise the multilingual one."""
    sample = " ".join(text[:500] for text in texts[:: math.ceil(len(texts) / _TEXTS_TO_JUDGE)]).lower()
    words = re.findall(r"[^\W\d_]+", sample)
    letters = "".join(words)
    latin = len(letters.encode("ascii", "ignore")) >= 0.98 * len(letters)
    return ENGLISH if latin and len(_ENGLISH_WORDS.findall(sample)) > _ENGLISH_SHARE * len(words) else MULTILINGUAL


def local_folder(name: str, progress: Callable[[float], None] | None = None) -> Path:
    """`progress` takes the place of the bar, and is given the share of a download that has arrived."""
    if (path := Path(name).expanduser()).is_dir():
        return path / STAGED if (path / STAGED).is_dir() else path
    if path.exists():
        raise SettingsError(
            f"{name} is a file. Give --pretrained the folder that holds config.json; word vectors are for cnn and rnn."
        )
    with _explaining_errors(name):
        # A cached copy is used as it is: a resumed run must not meet a newer revision, nor wait for the network.
        with suppress(errors.LocalEntryNotFoundError):
            cached = Path(str(huggingface_hub.snapshot_download(name, allow_patterns=_FILES, local_files_only=True)))
            has_tokenizer = any((cached / file).exists() for file in ("tokenizer.json", "vocab.txt"))
            if has_tokenizer and any(cached.glob("model*.safetensors")):
                return _with_pooling_file(name, cached)
        return _download(name, progress)


def config_file(name: str) -> Path:
    """A checkpoint's config.json, without downloading the rest."""
    if Path(name).expanduser().exists():
        return local_folder(name) / "config.json"
    with _explaining_errors(name):
        with suppress(errors.LocalEntryNotFoundError):
            return Path(str(huggingface_hub.hf_hub_download(name, "config.json", local_files_only=True)))
        # This fails at once without a network, where a download would try again and again.
        huggingface_hub.model_info(name, timeout=huggingface_hub.constants.DEFAULT_REQUEST_TIMEOUT)
        return Path(str(huggingface_hub.hf_hub_download(name, "config.json")))


@contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError:
        raise SettingsError(
            f"{name} is neither a folder nor a hub name such as {ENGLISH}. Check --pretrained."
        ) from None
    except errors.GatedRepoError:
        raise SettingsError(f"{name} needs permission. Accept its terms on the hub, and set HF_TOKEN.") from None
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
    if any(re.fullmatch(r"model(-.*)?\.safetensors", file) for file in files):
        return
    if any(file.endswith(".pdparams") for file in files):
        raise SettingsError(
            f"{name} is a Paddle checkpoint. Convert it with the script of github.com/nghuyong/ERNIE-Pytorch, "
            "save it with transformers' save_pretrained, and pass that folder."
        )
    if any(file.endswith((".bin", ".pt", ".pth")) for file in files):
        raise SettingsError(
            f"{name} has its weights only as a pickle, which can run code, so textclf does not open it. If you trust "
            "it, convert it with transformers: call from_pretrained and then save_pretrained(folder) on AutoModel and "
            "on AutoTokenizer, and pass that folder."
        )
    raise SettingsError(f"{name} has no model.safetensors. Give --pretrained a checkpoint of the transformers library.")


def require_family(name: str, config: dict[str, object]) -> str:
    if (family := config.get("model_type")) not in FAMILIES:
        raise SettingsError(f"{name} is a {family!r} model, and textclf's encoder can be {', '.join(FAMILIES)}.")
    return str(family)


def _with_pooling_file(name: str, cached: Path) -> Path:
    """transformers shares the cache, and leaves out the file that says how a sentence encoder pools."""
    if (cached / POOLING_FILE).exists():
        return cached
    with suppress(errors.CachedRepoTreeNotFoundError):
        # The hub library has checked the copy against this list of its files.
        huggingface_hub.get_cached_repo_tree(name, revision=cached.name)
        return cached
    try:
        with _explaining_errors(name):
            huggingface_hub.model_info(name, timeout=huggingface_hub.constants.DEFAULT_REQUEST_TIMEOUT)
            huggingface_hub.snapshot_download(name, revision=cached.name, allow_patterns=_FILES)
    except SettingsError:
        warn(
            "pooling_unknown",
            f"The cached copy of {name} has no {POOLING_FILE}, and the hub cannot be asked for it. If it is a "
            "sentence-transformers model, it is pooled in another way than it was trained. Run once with a network.",
        )
    return cached


def _download(name: str, progress: Callable[[float], None] | None) -> Path:
    timeout = huggingface_hub.constants.DEFAULT_REQUEST_TIMEOUT
    files = [file.rfilename for file in huggingface_hub.model_info(name, timeout=timeout).siblings or []]
    require_safetensors(name, files)
    require_family(name, json.loads(config_file(name).read_bytes()))
    urls = [huggingface_hub.hf_hub_url(name, file) for file in files if re.fullmatch(r"model(-.*)?\.safetensors", file)]
    size = sum(huggingface_hub.get_hf_file_metadata(url, timeout=timeout).size or 0 for url in urls)
    logger.info(
        "Downloading %s: %s MB, once, into %s", name, f"{size / 1e6:,.0f}", huggingface_hub.constants.HF_HUB_CACHE
    )
    bar = _reporting_bar(progress, size) if progress else None
    return Path(str(huggingface_hub.snapshot_download(name, allow_patterns=_FILES, tqdm_class=bar)))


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
