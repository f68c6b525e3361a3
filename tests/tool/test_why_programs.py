"""drift.why on small programs in this process, with differences planted in them."""

import contextlib
import copy
import functools
import html
import itertools
import json
import re
import subprocess
import threading
import tracemalloc

import drift
import pytest
import torch
from conftest import BUILD, installed
from drift.tracing import fixes
from drift.tracing.tensors import digests
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding a previously registered kernel")
why = functools.partial(drift.why, explain=False, program=str(BUILD / "drift_bench"))
X = torch.randn(8, 32, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(32, 48), nn.LayerNorm(48), nn.Tanh(), nn.Linear(48, 4)).eval()


def kinds(answer):
    return [(c["op"], c["module"], c["kind"], c["verdict"]) for c in answer.causes]


def one_ulp_up(t):
    return torch.nextafter(t, t + 1)


@contextlib.contextmanager
def kernel(name, function):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(name, function, "CPU")
        yield


def with_tanh(change, run):
    """`run`, with a tanh kernel that changes its f32 results."""

    def tanh(x):
        y = torch.tanh(x, out=torch.empty_like(x))
        return change(y) if x.dtype == torch.float32 else y

    return kernel("tanh", tanh)(run)


def test_equal_sides(model):
    answer = why(lambda: model(X))
    assert (answer.same, answer.status, answer.first, answer.causes) == (True, 0, None, [])
    assert answer.operations["compared"] == 4
    assert nn.Module.__call__ is nn.Module._wrapped_call_impl and "item" not in vars(torch.Tensor)


@pytest.mark.parametrize(
    "change, verdict",
    [
        (one_ulp_up, "rounding"),
        (lambda y: y * (1 + 4e-6), "unclear"),
        (lambda y: y * 1.001, "wrong"),
        (
            lambda y: y.index_put_((torch.tensor(2), torch.tensor(5)), torch.tensor(torch.nan)),
            "wrong",
        ),
    ],
)
def test_only_the_cause_is_named_and_it_is_judged(model, change, verdict):
    answer = why(lambda: model(X), with_tanh(change, lambda: model(X)))
    assert kinds(answer) == [("aten.tanh", "2", "operation", verdict)]
    assert answer.causes[0].get("wrong") == (["B"] if verdict == "wrong" else None)
    assert answer.status == 1 and json.dumps(answer.as_json(), allow_nan=False)


def test_a_kernel_that_is_wrong_in_fp64_too_does_not_frame_the_other_side(model):
    faulty = kernel("tanh", lambda x: torch.tanh(x * 1.01, out=torch.empty_like(x)))
    (cause,) = why(lambda: model(X), faulty(lambda: model(X))).causes
    assert cause["verdict"] == "wrong" and "wrong" not in cause


class Nudge(TorchDispatchMode):
    """Below the tracer, it stands for a kernel that rounds otherwise."""

    op = None

    def during(self, op, run):
        self.op = op
        try:
            return run()
        finally:
            self.op = None

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if self.op and self.op in func.name():
            first = result[0] if isinstance(result, tuple) else result
            first.copy_(one_ulp_up(first))
        return result


F = nn.functional
SDPA = F.scaled_dot_product_attention
Q = torch.randn(2, 4, 6, 16, generator=torch.Generator().manual_seed(2))


@pytest.mark.parametrize(
    "op, run, problem, judge",
    [
        ("bmm", lambda: Q[0] @ Q[1].mT, "6x6x16_b4_nt", "drift_bench"),
        ("mm", lambda: X.double() @ X.double().T, "8x8x32_nt", "drift_bench"),
        ("conv", lambda: F.conv2d(Q, Q[..., :3, :3], stride=2), "n2_c4_h6_w16_k2", "drift_bench"),
        ("conv", lambda: F.conv1d(Q[0], Q[1, ..., :3], X[0, :4]), "n4_c6_w16_k4_s3", "fp64"),
        ("_softmax", lambda: Q.softmax(-1), "48x16", "drift_bench"),
        ("layer_norm", lambda: F.layer_norm(Q, [16], eps=1e-6), "48x16", "drift_bench"),
        ("attention", lambda: SDPA(Q, Q, Q, is_causal=True, scale=0.1), "b2_h4", "drift_bench"),
        ("index_add", lambda: X.index_add(0, torch.arange(8) // 2, X), "n8_d32_into8", "fp64"),
        ("sum", lambda: X.sum(1), "8x32", "fp64"),
    ],
)
def test_a_cause_becomes_a_problem_of_drift_bench(op, run, problem, judge):
    with Nudge() as nudge:
        (cause,) = why(run, lambda: nudge.during(op, run)).causes
    assert (cause["judged_by"], f"--shape={problem}" in cause["reproduce"]) == (judge, True)
    assert cause["verdict"] == "rounding"
    command = f"{BUILD}/{cause['reproduce']} --quick --runs=1".replace("=torch", "=reference")
    assert subprocess.run(command, shell=True, capture_output=True).returncode == 0


def test_a_bf16_product_that_is_not_rounded_to_nearest_is_wrong():
    x = X.bfloat16()
    with Nudge() as nudge:
        (cause,) = why(lambda: x @ x.T, lambda: nudge.during("mm", lambda: x @ x.T)).causes
    assert (cause["judged_by"], cause["wrong"]) == ("drift_bench", ["B"])


def test_in_place_operations_in_inference_mode(model):
    @torch.inference_mode()
    def run():
        return model(X).mul_(3).sigmoid_()

    def sigmoid_(x):
        y = torch.sigmoid(x, out=torch.empty_like(x))
        return x.copy_(one_ulp_up(y))

    answer = why(run, with_tanh(one_ulp_up, kernel("sigmoid_", sigmoid_)(run)))
    assert kinds(answer) == [
        ("aten.tanh", "2", "operation", "rounding"),
        ("aten.sigmoid_", "", "operation", "rounding"),
    ]


@pytest.mark.parametrize("foreach", [False, True])
def test_training_steps_under_autocast(model, foreach):
    def train(rate=1e-3):
        net = copy.deepcopy(model).train()
        optimiser = torch.optim.Adam(net.parameters(), rate, foreach=foreach)
        for _ in range(2):
            with torch.autocast("cpu"):
                loss = net(X).float().square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    def backward(dy, y):
        return dy * (1 - y * y) * (1.5 if y.dtype != torch.float64 else 1)

    answer = why(train, kernel("tanh_backward", backward)(train))
    assert kinds(answer) == [("aten.tanh_backward", "2", "operation", "wrong")]
    assert (answer.first["phase"], answer.causes[0]["count"]) == ("backward", 2)
    assert answer.outputs["compared"] == 2 * (1 + 6 + 6)
    answer = why(train, lambda: train(2e-3))
    assert {(c["kind"], c["phase"]) for c in answer.causes} == {("argument", "optimiser")}


def test_a_differing_input_is_named_with_its_maker(model):
    first = why(lambda: model(X), lambda: model(X + 1)).first
    assert (first["kind"], first["module"], first["made_by"]["op"]) == ("input", "0", "aten.add")


def test_random_weights_that_are_overwritten_are_no_difference(model):
    def load():
        fresh = nn.Linear(32, 48)
        fresh.load_state_dict(model[0].state_dict())
        return fresh(X)

    assert why(load).same is True


def test_a_loader_differs_only_if_it_shuffles(model):
    def run(shuffle):
        return [model(x) for x in torch.utils.data.DataLoader(X, 8, shuffle)]

    assert why(lambda: run(False)).same is True
    assert why(lambda: run(True)).first["kind"] == "random"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_data_loader_with_its_own_seed_and_workers_is_no_difference(model):
    def run(workers):
        return [model(x) for x in torch.utils.data.DataLoader(X, 4, num_workers=workers)]

    answer = why(lambda: run(0), lambda: run(1))
    assert answer.same is True and not answer.parted


class Checkpointed(nn.Sequential):
    def forward(self, x, again):
        run = super().forward
        return checkpoint(run, x, use_reentrant=False) if again else run(x)


def test_recomputing_for_a_checkpoint_is_no_difference():
    model = Checkpointed(*(nn.Linear(32, 32, bias=False) for _ in range(3)))

    def step(again):
        model.zero_grad()
        model(X, again).square().sum().backward()

    answer = why(lambda: step(False), lambda: step(True))
    assert answer.same is True and answer.parted["B"]["phase"] == "recomputation"


class Detour(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return (2 * torch.sigmoid(2 * x) - 1) * self.factor


@pytest.mark.parametrize("factor, verdict", [(1, "rounding"), (1.01, "wrong")])
def test_other_operations_are_compared_where_their_module_ends(model, factor, verdict):
    other = copy.deepcopy(model)
    other[2] = Detour(factor).eval()
    for sides in ((model, other), (other, model)):
        answer = why(*(functools.partial(side, X) for side in sides))
        assert [kind[1:] for kind in kinds(answer)] == [("2", "sequence", verdict)]
        assert ["aten.tanh"] in answer.first["only"].values()
        assert "The sequences part at aten." in " ".join(str(answer).split())


def test_a_loop_over_samples_against_their_batch(model):
    def loop():
        return torch.cat([model(row[None]) for row in X])

    spoil = with_tanh(lambda y: y * (1 + (torch.arange(len(y)) == 5)[:, None]), lambda: model(X))
    (cause,) = (cause for cause in why(loop, spoil).causes if cause["op"] == "aten.tanh")
    assert (cause["count"], cause["call"], cause["wrong"]) == (1, 6, ["B"])


def test_what_mixes_a_batch_is_not_called_wrong():
    model = nn.Sequential(nn.BatchNorm1d(32, track_running_stats=False))
    assert [c["kind"] for c in why(lambda: model(X[:4]), lambda: model(X)).causes] == ["unshared"]


def test_compiled_regions_are_compared_whole_and_stay_compiled(model):
    def backend(graph, _):
        return lambda *inputs: [one_ulp_up(y) for y in graph(*inputs)]

    def function(x):
        return model(x).exp()

    for eager in (model, function):
        compiled = torch.compile(eager, backend=backend)
        with torch.no_grad():
            answer = why(lambda: compiled(X), lambda: eager(X), fix=eager is model)  # noqa: B023
        assert [kind[::3] for kind in kinds(answer)] == [("torch.compile", "rounding")]
        assert not answer.tracing_changed and not answer.doubts
        if eager is model:
            assert any("force_eager" in fix["setting"] and fix["verified"] for fix in answer.fixes)


class Shy(nn.Linear):
    """It has a fast path that is off under a dispatch mode."""

    def forward(self, x):
        y = super().forward(x)
        return y if torch._C._len_torch_dispatch_stack() else one_ulp_up(y)


def test_bits_that_tracing_changes_are_reported():
    shy = Shy(32, 4)
    answer = why(lambda: shy(X))
    assert answer.same is None and sorted(answer.tracing_changed) == ["A", "B"]
    plain = nn.Linear(32, 4)
    plain.load_state_dict(shy.state_dict())
    answer = why(with_tanh(one_ulp_up, lambda: plain(X.tanh())), lambda: shy(X.tanh()))
    assert answer.same is False and answer.tracing_changed == ["B"]
    assert "Tracing changes the bits of B" in str(answer)


def test_what_was_not_compared_is_never_the_same(model):
    answer = why(lambda: model(X), lambda: [model(X), model(X + 1)][0])
    assert answer.status == 3 and "B makes 1 more call" in str(answer)
    with pytest.raises(drift.UsageError, match="ran no PyTorch operation"):
        why(lambda: None)


class Narrowed(nn.Linear):
    def forward(self, x, width):
        return super().forward(x)[:, :width]


def test_equal_tensors_do_not_make_other_results_the_same(model):
    narrowed = Narrowed(32, 4)
    for a, b, doubt in [
        (lambda: narrowed(X, 4), lambda: narrowed(X, 2), "different shapes"),
        (lambda: X + 1, lambda: (X + 1).view(32, 8), "different shapes"),
        (lambda: {"y": model(X)}, lambda: {"y": model(X), "x": X}, "nothing to be compared"),
        (lambda: (model(X), "yes"), lambda: (model(X), "no"), "outside PyTorch"),
        (lambda: [].append(model(X).exp()), lambda: [].append(model(X).sin()), "last output"),
    ]:
        answer = why(a, b)
        assert answer.same is None and doubt in answer.doubts[0]
    assert "in the shared leading elements" in str(why(lambda: X[:2] + 1, lambda: X + 1))


@pytest.mark.parametrize("allocate", [torch.empty_like, torch.clone])
def test_a_kernel_outside_the_dispatcher_does_not_frame_its_reader(model, allocate):
    class Outside(nn.Linear):
        def forward(self, x, fault):
            y = allocate(x)
            y.numpy()[:] = x.numpy() + fault
            return super().forward(y)

    layer = Outside(32, 4)
    assert [c["kind"] for c in why(lambda: layer(X, 0), lambda: layer(X, 1)).causes] == ["input"]


def test_the_callers_tensors_do_not_get_the_other_sides_values():
    a, b = torch.zeros(4), torch.ones(4)
    assert why(lambda: a.clamp_(min=0), lambda: b.clamp_(min=0)).same is False
    assert (a.tolist(), b.tolist()) == ([0] * 4, [1] * 4)


def test_sides_that_agree_by_luck_verify_no_fix(model):
    counter = itertools.count()

    def run():  # From the third pair of runs on, both sides read the same clock.
        step = next(counter)
        y = model(torch.rand(2, 32) + (step // 2 if step > 3 else step))
        torch.autograd.grad(y.sum(), model[0].bias)

    fix = why(run, fix=True).fixes[0]
    assert (fix["name"], fix["reason"]) == ("seed", "the outputs change from run to run")


def test_nothing_waits_for_the_device_while_a_cuda_graph_is_captured(model, monkeypatch):
    capturing, waits = [], []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: bool(capturing))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: waits.append(bool(capturing)))

    def run():
        model(X)
        capturing.append(True)
        model(X)
        capturing.clear()

    answer = why(run)
    assert set(waits) == {False} and answer.same is None and "CUDA graph" in answer.doubts[0]


def test_autocast_against_none(model):
    answer = why(lambda: model(X), torch.autocast("cpu")(lambda: model(X)))
    assert not answer.doubts and kinds(answer)[0][1:] == ("0", "sequence", "rounding")


def test_a_custom_backward_is_named_with_its_own_line():
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(y := x.tanh())
            return y

        @staticmethod
        def backward(context, dy):
            return dy * (1 - context.saved_tensors[0] ** 2.01).nan_to_num()

    class Layer(nn.Linear):
        def forward(self, x, activation):
            return activation(super().forward(x))

    layer = Layer(32, 4)

    def gradient(activation):
        return lambda: torch.autograd.grad(layer(X, activation).sum(), layer.weight)

    first = why(gradient(torch.tanh), gradient(Tanh.apply)).first
    assert (first["kind"], first["phase"]) == ("sequence", "backward")
    assert first["source"].endswith(f"py:{Tanh.backward.__code__.co_firstlineno + 2}")


def test_what_attention_saves_for_its_gradient_is_not_blamed_as_an_input():
    class Other(TorchDispatchMode):
        on = False

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if self.on and func.name().endswith("attention_for_cpu"):
                result[1].copy_(one_ulp_up(result[1]))
            return result

    def gradient(on):
        other.on, q = on, Q.clone().requires_grad_()
        return torch.autograd.grad(SDPA(q, q, q).sum(), q)

    with Other() as other:
        answer = why(lambda: gradient(False), lambda: gradient(True))
    assert [kind[2:] for kind in kinds(answer)] == [("operation", "rounding")]


def test_a_fix_must_also_cover_what_follows_the_model():
    model = nn.Sequential(nn.Embedding(8, 4), nn.Tanh())
    ids = torch.arange(8).view(4, 2)

    def run(batch):
        model(ids[:batch]).sigmoid()

    def sigmoid(x):
        return one_ulp_up(torch.sigmoid(x, out=torch.empty_like(x)))

    def tanh(y):
        return one_ulp_up(y) if torch.backends.mha.get_fastpath_enabled() else y

    spoiled = with_tanh(tanh, kernel("sigmoid", sigmoid)(lambda: run(4)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fixes, "_candidates", lambda *_: [fixes._NO_FAST_PATH])
        fix = why(lambda: run(1), spoiled, fix=True).fixes[0]
    assert not fix["verified"] and "outside the model" in fix["reason"]


def test_a_model_on_another_thread(model):
    def run():
        thread = threading.Thread(target=model, args=[X])
        thread.start()
        thread.join()

    assert kinds(why(run, with_tanh(one_ulp_up, run))) == [
        ("aten.tanh", "2", "operation", "rounding")
    ]


class Fussy(nn.Module):
    """Its bits follow each of two settings, so that neither helps alone."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(8, 2, 3)

    def forward(self, x):
        return nn.functional.scaled_dot_product_attention(*[self.conv(x)[None]] * 3)


def test_settings_are_combined_where_needed_and_undone():
    model = Fussy()

    def spoiled():
        y = model(X[None])
        enabled = torch.backends.mkldnn.enabled or torch.backends.cuda.flash_sdp_enabled()
        return one_ulp_up(y) if enabled else y

    answer = why(lambda: model(X[None]), spoiled, fix=True)
    working = [fix for fix in answer.fixes if fix["verified"]]
    assert min((fix["name"] for fix in working), key=len) == "sdpa:math+onednn:off"
    assert all(fix["slowdown"] > 0 and fix["env"] is None for fix in working)
    assert str(answer).count("x the time") == 1
    assert torch.backends.mkldnn.enabled and torch.backends.cuda.flash_sdp_enabled()


def test_no_fix_is_claimed_for_a_fault_that_stays(model):
    answer = why(lambda: model(X), lambda: model(X) * 2, fix=True)
    assert answer.fixes and not any(fix["verified"] for fix in answer.fixes)
    assert "No setting made the outputs equal" in str(answer)


def test_memory_does_not_grow_with_the_steps(model, monkeypatch):
    monkeypatch.setattr("drift.tracing.comparison._REMEMBERED", 16)

    def peak(steps):
        @torch.no_grad()
        def run():
            for _ in range(steps):
                model(X)

        tracemalloc.start()
        try:
            assert why(run, depth=False).operations["compared"] == 4 * steps
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(120) < peak(20) + 150_000  # Kept records would add 4 KB a step.


def test_digests_see_signs_order_and_length():
    zeros = torch.zeros(70_000 * 2)
    variants = [zeros, -zeros, zeros[1:], zeros[2:], X, X.flip(0), X.flip(1), -X]
    for places in ([1, 3], [3, 5], [0], [-1]):
        variants.append(zeros.index_fill(0, torch.tensor(places), -0.0))
    assert len({digests(t)[0] for t in variants}) == len(variants)
    assert digests(X.t().contiguous().t()) == digests(X)
    assert digests(X[:, 1:].half(), 8) == [digests(row)[0] for row in X.half()[:, 1:]]


VISITOR = """<iframe src="why.html" width="1000" onload="visit(contentDocument)"></iframe>
<pre></pre><script>function visit(page) {
  const marks = [...page.querySelectorAll("circle")].map((mark) => {
    const { x, y } = mark.getBoundingClientRect();
    return [mark.textContent, mark.className.baseVal, x, y];
  });
  const cells = [...page.querySelector("tbody").rows[0].cells].map((cell) => cell.textContent);
  const planted = page.querySelectorAll("img, script").length;
  document.querySelector("pre").textContent = JSON.stringify({ marks, cells, planted });
}</script>"""


def test_the_page_in_a_browser(model, tmp_path):
    hostile = "<img src=x onerror=alert(1)>"
    net = nn.Sequential(model[0])
    net.add_module(hostile, nn.Tanh())
    net.add_module("last", nn.Softshrink(0.9))
    answer = why(lambda: net(X), with_tanh(lambda y: y * 1.001, lambda: net(X)))
    (tmp_path / "why.html").write_text(answer.html())
    (tmp_path / "visitor.html").write_text(VISITOR)
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--disable-background-networking", f"--user-data-dir={tmp_path}/profile"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND")
    command = [installed("chromium", "chromium"), *flags, (tmp_path / "visitor.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=100).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    titles, classes, xs, ys = zip(*seen["marks"])
    assert titles[:2] == ("0: equal", f"{hostile}: 1.0e-03")
    assert classes == ("equal", "cause", "inherited", "inherited")
    assert list(xs) == sorted(set(xs)) and ys[0] > ys[1] > ys[2]
    assert hostile in seen["cells"] and seen["planted"] == 0
