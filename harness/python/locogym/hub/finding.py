"""From a name on the hub to a folder of this machine."""

from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

from ..errors import UsageError
from ..helper import first_line

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
# The first that a repository has is taken.
_WEIGHTS = (["model*.safetensors"], ["pytorch_model*.bin"])


def locate(name: str, parts: str) -> str:
    """`name` may end in @REVISION. `parts` is "weights", or "settings" for all but those."""
    if parts == "settings":
        return str(_snapshot(name, _SMALL_FILES))
    for patterns in _WEIGHTS:
        folder = _snapshot(name, _SMALL_FILES + patterns)
        if any(folder.glob(patterns[0])):
            return str(folder)
    raise UsageError(f"the weights of '{name}' are not on the hub, or it cannot be reached. {_remedy(name)}")


def download(repository: str, kind: str, file: str, folder: str) -> None:
    try:
        huggingface_hub.hf_hub_download(repository, file, repo_type=kind, local_dir=folder)
    except Exception as error:
        raise UsageError(first_line(error)) from None


def _snapshot(name: str, patterns: list[str]) -> Path:
    repository, _, revision = name.partition("@")
    try:
        return Path(
            huggingface_hub.snapshot_download(
                repository, revision=revision or None, allow_patterns=patterns, ignore_patterns=["*/*"]
            )
        )
    except HFValidationError:
        raise UsageError(f"'{name}' is neither a folder nor a name such as openai-community/gpt2") from None
    except GatedRepoError:
        raise UsageError(f"'{name}' is gated; accept its terms on the hub, and run `hf auth login`") from None
    except RepositoryNotFoundError:
        raise UsageError(
            f"'{name}' is no folder, and the hub has no such model. Check the name; for a private one, run "
            "`hf auth login`."
        ) from None
    except Exception as error:
        raise UsageError(
            f"'{name}' is no folder, and cannot be had from the hub: {first_line(error)}. {_remedy(name)}"
        ) from None


def _remedy(name: str) -> str:
    repository, _, revision = name.partition("@")
    folder = repository.rpartition("/")[2]
    command = f"hf download {repository}{f' --revision {revision}' if revision else ''} --local-dir {folder}"
    return f"Offline, run `{command}` elsewhere, copy the folder here, and give ./{folder} for the name."
