"""Settings of tiny random models, and pictures to try them on."""

import numpy as np

from tests.support import picture

PICTURES = [picture(number) for number in range(3)]
SIZE = {"height": 32, "width": 32}
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VISION = TINY | {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
STAGES = {"num_encoder_blocks": 2, "depths": [1, 1], "hidden_sizes": [8, 16], "num_attention_heads": [1, 2]}


def described(extractor):
    return extractor.resolved(None).describe(list(map(np.asarray, PICTURES)))


def unit(rows):
    return (rows := rows.detach().numpy()) / np.linalg.norm(rows, axis=1, keepdims=True)
