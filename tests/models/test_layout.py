import platform

import pytest
import torch

from sluicegate.models.layout import lay_out_for_checkpoints, lay_out_for_decoding
from tests.support import tiny


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("rows", [[], [4], [0, 2, 3]])
@torch.inference_mode()
def test_the_layout_changes_no_logit(rows, tied):
    model = tiny.make_model("llama", tie_word_embeddings=tied)
    inputs = {"input_ids": torch.arange(5)[None], "logits_to_keep": torch.tensor(rows).long()}
    wanted = model(**inputs).logits
    lay_out_for_decoding(model)
    assert model.lm_head.weight.is_mkldnn == (platform.machine() == "x86_64")
    torch.testing.assert_close(model(**inputs).logits, wanted)


@torch.inference_mode()
def test_the_classifiers_layout_changes_no_state():
    decoder, tokens = tiny.make_model("qwen3").get_decoder(), torch.arange(16)[None]
    wanted = decoder(tokens)[0]
    lay_out_for_checkpoints(decoder)
    torch.testing.assert_close(decoder(tokens)[0], wanted)
