"""`--features hf:MODEL`: a vision model from Hugging Face, or from a folder in the same layout."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.features.pretrained import Network, Pretrained

_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors", "model.safetensors.index.json"]


@dataclass(frozen=True)
class HuggingFace(Pretrained):
    extra = "models"
    libraries = ("torch", "transformers")

    def files(self) -> list[Path]:
        if found := _weights_and_settings(Path(self.model)):
            return found
        from huggingface_hub import snapshot_download

        # The cache goes first: a nightly run should neither ask the network nor change its model unbidden.
        reason = "it has no safetensors weights with a preprocessor_config.json"
        for offline in (True, False):
            try:
                folder = snapshot_download(self.model, allow_patterns=_FILES, local_files_only=offline)
            except Exception as error:  # the hub's errors share no base class
                reason = str(error).partition("\n")[0]
                continue
            if found := _weights_and_settings(Path(folder)):
                return found
        raise InputError(f"Cannot get the model {self.model}: {reason}")

    def load(self) -> Network:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = self.files()[0].parent
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", trust_remote_code=False)
        model, loading = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
        model = model.to(device).eval()
        forward = getattr(model, "get_image_features", model)  # CLIP and its kin also have a text tower
        # A classifier's checkpoint has no pooler, and transformers fills one with random weights.
        has_pooler = not any("pooler" in name for name in loading["missing_keys"])

        def network(pictures: list[Image.Image]) -> Array:
            with torch.inference_mode():
                output = forward(**processor(images=pictures, return_tensors="pt").to(device))
            pooled = getattr(output, "pooler_output", None) if has_pooler else None
            return (output.last_hidden_state[:, 0] if pooled is None else pooled).cpu().numpy()

        return network


def _weights_and_settings(folder: Path) -> list[Path]:
    found = [sorted(folder.glob(pattern)) for pattern in _FILES]
    return [path for paths in found for path in paths] if all(found[:3]) else []
