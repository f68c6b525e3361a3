"""A call of each covered operation, and of exact ones that round. `r(*shape)` makes an input."""

import copy

import torch
from torch import nn
from torch.nn import functional as F


def labels(count, classes):
    return torch.arange(count) * 7 % classes


def batch_norm(r, training):
    means, variances = r(5).detach(), r(5).detach().abs() + 1
    y = F.batch_norm(r(4, 5, 3, 7), means, variances, r(5), r(5), training)
    return y, means, variances


def attention(r, q=(2, 4, 7, 8), k=(2, 4, 9, 8), v=None, **options):
    return F.scaled_dot_product_attention(r(*q), r(*k), r(*v or k), **options)


def optimise(r, kind, **options):
    weights = [nn.Parameter(r(37).detach().clone()), nn.Parameter(r(3, 11).detach().clone())]
    optimiser = kind(weights, lr=0.125, **options)
    for _ in range(3):
        for weight in weights:
            weight.grad = r(*weight.shape).detach().clone()
        optimiser.step()
    return [weight.detach() for weight in weights]


def layer(r, module, *inputs):
    weights = {name: r(*weight.shape) / 4 for name, weight in module.named_parameters()}
    return torch.func.functional_call(copy.deepcopy(module), weights, inputs)[0]


def written(r):
    x, y = r(5, 41).detach(), r(5, 41).detach()
    outs = [torch.exp(x, out=x.new_empty(0)), torch.mm(x, y.T, out=x.new_empty(5, 5).T)]
    outs += [torch.sum(x, 0, out=x.new_empty(41)), x.clone()[:, ::2].tanh_()]
    return [*outs, x.clone().add_(y, alpha=0.3), x.clone().addmm_(y[:, :5], x, beta=0.5)]


UNARY = "exp exp2 expm1 sin cos tanh erf sigmoid".split()
ACTIVATIONS = "gelu silu mish elu selu softplus logsigmoid glu leaky_relu hardswish hardsigmoid"
LOSSES = "mse_loss l1_loss smooth_l1_loss huber_loss".split()
OPTIMISERS = "SGD Adam AdamW RMSprop Adagrad Adadelta Adamax NAdam RAdam".split()
SCALINGS = [(1, "linear"), (2, "nearest"), (2, "bilinear"), (2, "bicubic"), (3, "trilinear")]
_LSTM = nn.LSTM(6, 5)
_MASK = torch.arange(2 * 7 * 9).view(2, 1, 7, 9) % 4 > 0

CASES = {
    "unary": lambda r: [getattr(torch, name)(r(3, 45)) for name in UNARY],
    "positive": lambda r: [
        getattr(torch, name)(r(135).abs() + 0.25)
        for name in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal")
    ],
    "bounded": lambda r: [
        f(r(135).sigmoid() * 0.75) for f in (torch.tan, torch.erfinv, torch.logit)
    ],
    "activations": lambda r: [
        F.gelu(r(135), approximate="tanh"),
        *(getattr(F, name)(r(3, 46)) for name in ACTIVATIONS.split()),
    ],
    "pow": lambda r: [
        *((r(135).abs() + 0.5) ** power for power in (2, 3, 0.5, -0.5, -1, 1.7, r(135))),
        2.5 ** r(45),
    ],
    "arithmetic": lambda r: [
        r(3, 45) * r(45) + 0.1 - r(3, 1) / 3,
        1.7 - r(45) / (r(45).abs() + 1),
        torch.add(r(3, 1, 45), r(4, 1), alpha=0.3),
        torch.sub(r(5, 45).T, r(45, 5), alpha=1.1),
        torch.logaddexp(r(45), r(45)),
    ],
    "fused": lambda r: [
        torch.addcmul(r(135), r(135), r(135), value=0.3),
        torch.addcdiv(r(135), r(135), r(135).abs() + 1, value=0.3),
        *(torch.lerp(r(135), r(135), weight) for weight in (0.1, 0.9, r(135))),
    ],
    "written": written,
    "sums": lambda r: [
        r(70001).sum(),
        r(5, 300, 7).sum(1),
        r(5, 3, 130).mean((0, 2)),
        r(0, 3).sum(0),
    ],
    "moments": lambda r: [*torch.var_mean(r(5, 300), 1), r(300, 5).std(0, correction=0)],
    "vector norms": lambda r: [r(5, 130).norm(p, 1) for p in (1, 2, 3, float("inf"))],
    "cumsum": lambda r: r(5, 45).cumsum(1),
    "softmax": lambda r: [r(5, 130).softmax(1), r(9, 5, 3).log_softmax(1), r(5, 45).logsumexp(0)],
    "layer norm": lambda r: [
        F.layer_norm(r(3, 5, 9), (5, 9), r(5, 9), r(5, 9)),
        F.layer_norm(r(40), (40,)),
    ],
    "rms norm": lambda r: F.rms_norm(r(5, 130), (130,), r(130), 1e-6),
    "batch norm": lambda r: [*batch_norm(r, True), *batch_norm(r, False)],
    "group norm": lambda r: [
        F.group_norm(r(2, 6, 21), 3, r(6), r(6)),
        F.instance_norm(r(2, 3, 21)),
    ],
    "weight norm": lambda r: torch._weight_norm(r(5, 45), r(5, 1)),
    "cross-entropy": lambda r: [
        F.cross_entropy(r(40, 11), labels(40, 11), r(11).detach().abs(), ignore_index=3),
        F.cross_entropy(r(2, 5, 4, 3), labels(24, 5).view(2, 4, 3), reduction="none"),
        F.cross_entropy(r(40, 11), labels(40, 11), label_smoothing=0.1),
    ],
    "losses": lambda r: [
        *(getattr(F, name)(r(135), r(135)) for name in LOSSES),
        F.binary_cross_entropy(r(135).sigmoid(), r(135).sigmoid().detach()),
        F.binary_cross_entropy_with_logits(r(135), r(135).sigmoid().detach()),
        F.kl_div(r(5, 9).log_softmax(1), r(5, 9).softmax(1).detach(), reduction="batchmean"),
    ],
    "products": lambda r: [
        r(7, 300) @ r(9, 300).T,
        r(2, 3, 7, 40)[..., ::2] @ r(3, 20, 5),
        r(7, 130) @ r(130),
        r(130) @ r(130),
        r(1, 40).expand(5, 40) @ r(40, 3),
        r(3, 0) @ r(0, 4),
        torch.baddbmm(r(7, 1), r(2, 7, 40), r(2, 40, 5), beta=0.5, alpha=0.3),
        F.linear(r(5, 3, 130).transpose(0, 1), r(9, 130), r(9)),
    ],
    "convolutions": lambda r: [
        F.conv1d(r(2, 4, 19), r(6, 2, 3), r(6), 2, 1, groups=2),
        F.conv2d(r(2, 9, 8, 5).permute(0, 3, 1, 2), r(4, 5, 3, 2), r(4), (2, 1), 1, (1, 2)),
        F.conv3d(r(2, 4, 7, 5, 6), r(6, 2, 3, 2, 3), r(6), (2, 1, 2), 1, groups=2),
        F.conv_transpose2d(r(2, 4, 5, 6), r(4, 3, 3, 3), r(3), 2, 1, 1),
    ],
    "attention": lambda r: [
        attention(r, is_causal=True),
        attention(r, k=(2, 2, 9, 8), attn_mask=_MASK, enable_gqa=True),
        attention(r, attn_mask=r(7, 9).detach(), v=(2, 4, 9, 5), scale=0.3),
        attention(r, attn_mask=r(7, 9)),
        attention(r, q=(3, 7, 8), k=(1, 9, 8)),
    ],
    "lstm": lambda r: layer(r, _LSTM, r(4, 3, 6)),
    "scatter": lambda r: [
        r(5, 9).index_add(0, labels(300, 5), r(300, 9), alpha=0.5),
        r(3, 5).scatter_add(1, labels(120, 5).view(3, 40), r(3, 40)),
        r(5).scatter_reduce(0, labels(40, 4), r(40), "mean", include_self=False),
        r(5, 9).index_put((labels(40, 5),), r(40, 9), accumulate=True),
        F.embedding(labels(300, 5), r(6, 9), padding_idx=2),
        r(5, 9)[labels(40, 5)],
    ],
    "pooling": lambda r: [
        F.avg_pool2d(r(2, 3, 9, 8), 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool3d(r(2, 5, 6, 7), 2),
        F.adaptive_avg_pool2d(r(2, 3, 9, 8), (4, 3)),
        F.max_pool2d(r(2, 3, 9, 8), 3, 1, 1),
        F.pad(r(2, 3, 9, 8), (3, 2, 1, 4), "reflect"),
    ],
    "interpolation": lambda r: [
        *(F.interpolate(r(2, 3, *[5] * rank), size=8, mode=mode) for rank, mode in SCALINGS),
        F.interpolate(r(2, 3, 19, 17), size=(5, 7), mode="bicubic", antialias=True),
    ],
    "optimisers": lambda r: [
        weight
        for name in OPTIMISERS
        for foreach in (False, True)
        for weight in optimise(r, getattr(torch.optim, name), foreach=foreach, weight_decay=0.1)
    ],
    "fused optimisers": lambda r: [
        *optimise(r, torch.optim.Adam, fused=True, weight_decay=0.1, amsgrad=True),
        *optimise(r, torch.optim.AdamW, fused=True, maximize=True),
    ],
}


def results(name, dtype, values=None):
    """The outputs, then the gradients. Inputs are made from integers, and rounded to `values`."""
    generator, inputs = torch.Generator().manual_seed(1), []

    def r(*shape):
        drawn = torch.randint(-(1 << 22), 1 << 22, shape, generator=generator).float() * 2.0**-21
        inputs.append(drawn.to(values or dtype).to(dtype).requires_grad_())
        return inputs[-1]

    outputs = CASES[name](r)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
    given, live = list(inputs), [y for y in outputs if y.requires_grad]
    seeds = [r(*y.shape).detach() for y in live]
    gradients = torch.autograd.grad(live, given, seeds, allow_unused=True) if live else []
    return [t.detach() for t in (*outputs, *gradients) if t is not None]


def random_numbers():
    torch.manual_seed(0)
    return [
        *(torch.randn(count) for count in (1, 16, 1001)),
        torch.randn(45, dtype=torch.bfloat16),
        torch.empty(135).uniform_(-0.3, 0.7),
        torch.normal(torch.arange(0, 4.5, 0.1), torch.linspace(0.1, 2, 45)),
        F.dropout(torch.rand(135), 0.3),
        torch.multinomial(torch.rand(20, 135), 3),
        torch.randperm(45),
    ]
