"""drift.why on pretrained models. Plain hooks find the truth, which depends on the machine."""

import contextlib
import copy
import functools
import subprocess

import drift
import pytest
import torch
import transformers
from conftest import BUILD

PRODUCTS = ("aten.addmm", "aten.mm", "aten.convolution")
IDS = torch.randint(1000, 5000, (3, 9), generator=torch.Generator().manual_seed(1))
why = functools.partial(drift.why, explain=False, depth=False, program=str(BUILD / "drift_bench"))


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def gpt2():
    return transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").transformer


def leaf_calls(model, run):
    """Each childless module's input and output."""
    seen = {}
    with contextlib.ExitStack() as hooks:
        for name, module in model.named_modules():
            if not list(module.children()):

                def note(module, args, result, name=name):
                    seen.setdefault(name, (module, args and args[0], result))

                hooks.enter_context(module.register_forward_hook(note))
        run()
    return seen


def check_products(answer, model, large, part):
    """Those that give other bits for the shared part alone are named, and no others."""
    kinds = (torch.nn.Linear, torch.nn.Conv2d, transformers.pytorch_utils.Conv1D)
    truth = {
        name
        for name, (module, x, y) in leaf_calls(model, large).items()
        if isinstance(module, kinds) and not torch.equal(module(part(x).contiguous()), part(y))
    }
    assert {name for c in answer.causes if c["op"] in PRODUCTS for name in c["names"]} == truth
    assert {(c["kind"], c["verdict"]) for c in answer.causes} <= {("operation", "rounding")}
    assert not answer.tracing_changed and not answer.doubts
    assert len(str(answer).splitlines()) < 25
    return truth


def test_smollm2_at_two_batch_sizes():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    one, three = (functools.partial(model, IDS[:n, :1]) for n in (1, 3))
    answer = why(one, three)
    assert check_products(answer, model, three, lambda t: t[:1])  # One row takes another kernel.
    a, b = leaf_calls(model, one), leaf_calls(model, three)
    differing = (k for k in a if torch.is_tensor(a[k][2]) and not a[k][2].equal(b[k][2][:1]))
    assert answer.first["module"] == next(differing)
    gap = (one().last_hidden_state - three().last_hidden_state[:1]).abs().max()
    assert answer.outputs["largest"]["max_abs_diff"] == pytest.approx(float(gap))


def test_resnet_with_an_image_alone_and_in_a_batch():
    model = transformers.AutoModel.from_pretrained("microsoft/resnet-50")
    images = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(1))
    answer = why(lambda: model(images[1:]), lambda: model(images))
    truth = check_products(answer, model, lambda: model(images), lambda t: t[1:])
    assert answer.same is (not truth)
    assert answer.operations["compared"] > 170


def test_bert_with_padding_and_with_its_mask_forgotten():
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    padded = torch.nn.functional.pad(IDS[:1], (0, 12))
    masked = functools.partial(model, padded, attention_mask=padded > 0)
    answer = why(lambda: model(IDS[:1]), masked)
    check_products(answer, model, masked, lambda t: t[:, :9] if t.dim() == 3 else t)
    assert answer.outputs["shared"] == "positions" and answer.operations["compared"] > 70

    answer = why(lambda: model(IDS[:1]), lambda: model(padded))
    (cause,) = (cause for cause in answer.causes if cause["verdict"] != "rounding")
    assert "attention" in cause["op"] and cause["count"] == 6 and cause["verdict"] == "unclear"
    assert "check the mask" in str(answer)


def test_prefill_against_decoding(gpt2):
    def decode():
        result = gpt2(IDS[:1, :7])
        for position in (7, 8):
            result = gpt2(IDS[:1, position, None], past_key_values=result.past_key_values)
        return result.last_hidden_state[:, -1]

    def prefill():
        return gpt2(IDS[:1]).last_hidden_state[:, -1]

    answer = why(decode, prefill)
    assert answer.same is False and not prefill().equal(decode())
    assert {(c["kind"], c["verdict"]) for c in answer.causes} == {("operation", "rounding")}
    assert {"A": [1, 2304], "B": [9, 2304]} in [cause["shapes"] for cause in answer.causes]
    assert answer.outputs["compared"] == 4 and not answer.doubts


def test_generate_with_left_padding():
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def generate(pad):
        ids = torch.nn.functional.pad(IDS[:1], (pad, 0))
        options = {"max_new_tokens": 2, "pad_token_id": 0}
        return model.generate(ids, attention_mask=(ids > 0).long(), **options)[:, pad:]

    answer = why(lambda: generate(0), lambda: generate(3))
    assert {(c["kind"], c["verdict"]) for c in answer.causes} <= {("operation", "rounding")}
    assert answer.operations["compared"] > 240 and answer.outputs["compared"] >= 2


@pytest.mark.filterwarnings("ignore:.*Overriding a previously registered kernel")
@pytest.mark.parametrize("side", "AB")
def test_a_wrong_kernel_in_one_layer(gpt2, side, tmp_path):
    target = gpt2.h[3].mlp.c_fc.weight

    def addmm(bias, a, b, **options):
        if b.data_ptr() == target.data_ptr():
            a, b = a[:, :-1], b[:-1]
        return torch.addmm(bias, a, b, **options, out=a.new_empty(0))

    def faulty():
        with torch.library._scoped_library("aten", "IMPL") as library:
            library.impl("addmm", addmm, "CPU")
            return gpt2(IDS[:1])

    sides = (faulty, lambda: gpt2(IDS[:1]))
    answer = why(*(sides if side == "A" else sides[::-1]), save=tmp_path)
    (cause,) = answer.causes
    assert (cause["op"], cause["names"]) == ("aten.addmm", ["h.3.mlp.c_fc"])
    assert (cause["verdict"], cause["wrong"], cause["judged_by"]) == (
        "wrong",
        [side],
        "drift_bench",
    )
    assert cause["errors"][side] > 1e-3 and min(cause["errors"].values()) < 1e-6
    assert "test_why_models.py:" in answer.first["source"] and f"wrong in {side}" in str(answer)
    command = f"{BUILD}/{cause['reproduce']} --quick --runs=1".replace("=torch", "=reference")
    assert subprocess.run(command, shell=True, capture_output=True).returncode == 1


def test_a_changed_weight(gpt2):
    changed = copy.deepcopy(gpt2)
    changed.h[2].attn.c_proj.weight[5, 7] += 1e-3
    answer = why(lambda: gpt2(IDS), lambda: changed(IDS), fix=True)
    assert [(c["kind"], c["names"]) for c in answer.causes] == [
        ("weight", ["h.2.attn.c_proj.weight"])
    ]
    assert "First difference: the weight h.2.attn.c_proj.weight" in str(answer)
    assert not answer.fixes and "No setting can help" in str(answer)


def test_an_unseeded_dropout(gpt2):
    gpt2.h[4].mlp.dropout.train()
    try:
        answer = why(lambda: gpt2(IDS[:1]), fix=True)
    finally:
        gpt2.eval()
    assert [(c["kind"], c["names"]) for c in answer.causes] == [("random", ["h.4.mlp.dropout"])]
    assert [(f["setting"], f["verified"]) for f in answer.fixes] == [("torch.manual_seed(0)", True)]
