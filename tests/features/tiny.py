"""Tiny random models that the tests build, their settings, and pictures to try them on."""

import numpy as np

from tests.support import picture

PICTURES = [picture(number) for number in range(3)]
SIZE = {"height": 32, "width": 32}
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VISION = TINY | {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
STAGES = {"num_encoder_blocks": 2, "depths": [1, 1], "hidden_sizes": [8, 16], "num_attention_heads": [1, 2]}
WORDS = ["a", "red", "green", "blue", "yellow", "white", "black", "picture", "flower", "jug", "bus", "horse"]
MOST_TOKENS = 8


def described(extractor):
    return extractor.resolved(None).describe(list(map(np.asarray, PICTURES)))


def unit(rows):
    rows = rows.detach().numpy()
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def save_word_model(folder, kind="Siglip", seed=0):
    """Save a random model with a picture tower and a text tower, and return the `--features` that name it.

    It tells the `WORDS` apart, though they mean nothing to it, and cuts a text after `MOST_TOKENS` - 1 of them.
    As with SigLIP 2, its tokenizer does not say how long a text should be, and ignores its own `do_lower_case`.
    """
    import tokenizers
    import transformers

    vocabulary = {word: number for number, word in enumerate(["<pad>", "<eos>", "<unk>", *WORDS])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.post_processor = tokenizers.processors.TemplateProcessing(single="$A <eos>", special_tokens=[("<eos>", 1)])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", do_lower_case=True, model_input_names=["input_ids"]
    ).save_pretrained(folder)

    text = TINY | {"vocab_size": len(vocabulary), "max_position_embeddings": MOST_TOKENS}
    text |= {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": None}
    transformers.set_seed(seed)
    model_class = getattr(transformers, f"{kind}Model")
    model = model_class(model_class.config_class(text_config=text, vision_config=VISION))
    model.text_model.encoder.layers[0].self_attn.out_proj.weight.data *= 30  # so that every word moves the vector
    model.save_pretrained(folder)
    getattr(transformers, f"{kind}ImageProcessorPil")(size=SIZE, crop_size=SIZE).save_pretrained(folder)
    return f"hf:{folder}"


def save_dino(folder, blocks=2):
    """Save a random DINOv2, and return the `--set` values with which `dino`, `look` and `photo` use it."""
    import transformers

    transformers.set_seed(0)
    config = transformers.Dinov2Config(**VISION | {"num_hidden_layers": blocks, "patch_size": 14, "image_size": 56})
    transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.BitImageProcessorPil(size={"shortest_edge": 256}).save_pretrained(folder)
    return {"hf": {"model": str(folder)}, "look": {"block": blocks - 1}}
