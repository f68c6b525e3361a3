"""Whole models, and the circumstances that must not change their outputs."""

import hashlib

import torch
import transformers
from torch import nn

TOKENS = [464, 3139, 286, 4881, 318, 6342]
_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
MODELS = {
    "distilgpt2": ("distilbert/distilgpt2", "2290a62682d06624634c1f46a6ad5be0f47f38aa"),
    "smollm2": _SMOLLM2,
    "smollm2_bf16": _SMOLLM2,
    "bert": ("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"),
    "resnet50": ("microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19"),
    "vit": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
}
KINDS = {"bert": "AutoModel", "vit": "AutoModel", "resnet50": "AutoModelForImageClassification"}
SIDES = {"resnet50": 64, "vit": 42}


def load(name):
    transformers.logging.disable_progress_bar()
    repository, revision = MODELS[name]
    kind = getattr(transformers, KINDS.get(name, "AutoModelForCausalLM"))
    dtype = torch.bfloat16 if name.endswith("bf16") else torch.float32
    return kind.from_pretrained(repository, revision=revision, dtype=dtype).eval()


def digest(*tensors):
    data = b"".join(
        t.detach().flatten().contiguous().view(torch.uint8).numpy().tobytes() for t in tensors
    )
    return hashlib.sha256(data).hexdigest()[:16]


def inputs(name, batch):
    """The last is the same at every batch size."""
    if name not in SIDES:
        return torch.tensor([[t + batch - 1 - row for t in TOKENS] for row in range(batch)])
    seeds = (torch.Generator().manual_seed(seed) for seed in reversed(range(batch)))
    return torch.stack([torch.randn(3, SIDES[name], SIDES[name], generator=g) for g in seeds])


def padded(model, left, right):
    """Beside a sequence that fills its row."""
    count = left + len(TOKENS) + right
    tokens = torch.tensor([list(range(100, 100 + count)), [0] * left + TOKENS + [0] * right])
    mask = tokens.ne(0).long()
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    return model(tokens, attention_mask=mask, position_ids=positions)[0][1, left : count - right]


def decoded(model, chunks):
    cache, logits = None, []
    for chunk in torch.tensor([TOKENS]).split(chunks, 1):
        output = model(chunk, past_key_values=cache, use_cache=True)
        cache = output.past_key_values
        logits.append(output.logits[0])
    return torch.cat(logits)


def outputs(name, model):
    """Of the same input, by circumstance."""
    yield "alone", model(inputs(name, 1))[0][0]
    yield "batch of 3", model(inputs(name, 3))[0][2]
    for threads in (3, 2, 1):
        torch.set_num_threads(threads)
        with torch.inference_mode():
            output = model(inputs(name, 1))[0][0]
        yield f"{threads} threads", output
    if name in SIDES:
        image = inputs(name, 1).contiguous(memory_format=torch.channels_last)
        yield "channels last", model(image)[0][0]
        return
    yield "padded on the right", padded(model, 0, 13)
    yield "padded on the left", padded(model, 3, 0)
    if name != "bert":
        yield "token by token", decoded(model, 1)
        yield "in chunks", decoded(model, [2, 4])


def train():
    """50 steps of a small transformer, from random weights and with dropout."""
    torch.manual_seed(0)
    embedding, head = nn.Embedding(50, 32), nn.Linear(32, 50)
    layer = nn.TransformerEncoderLayer(32, 2, 64, 0.1, "gelu", batch_first=True, norm_first=True)
    layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    layers.layers[1].self_attn.dropout = 0.0  # Attention with dropout takes another path.
    weights = list(nn.ModuleList([embedding, layers, head]).parameters())
    optimiser = torch.optim.AdamW(weights, 1e-2, foreach=True)
    mask = nn.Transformer.generate_square_subsequent_mask(16)
    losses = []
    for _ in range(50):
        tokens = (torch.randint(50, (8, 1)) + torch.arange(17) * 3) % 50
        logits = head(layers(embedding(tokens[:, :-1]), mask, is_causal=True))
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        losses.append(loss.item())
    return digest(*weights), losses
