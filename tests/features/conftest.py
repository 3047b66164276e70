import pytest

from tests.features.tiny import SIZE, VISION


@pytest.fixture(scope="module")
def hf():
    import transformers

    return transformers


@pytest.fixture
def save(hf, tmp_path):
    def run(kind="ViTModel", folder="model", seed=0, **config):
        hf.set_seed(seed)
        model = getattr(hf, kind)(getattr(hf, kind).config_class(**config or VISION)).eval()
        model.save_pretrained(tmp_path / folder)
        hf.ViTImageProcessorPil(size=SIZE).save_pretrained(tmp_path / folder)
        return tmp_path / folder, model

    return run
