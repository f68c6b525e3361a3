"""`drift portable` and `drift.portable()`. tests/portable holds the cases and their digests."""

import ctypes
import json
import math
import os
import subprocess
import sys
import threading

import pytest
from conftest import BUILD, ROOT

if os.environ.get("DRIFT_SANITIZE") == "ON":
    pytest.skip("the sanitizer's runtime must be loaded first", allow_module_level=True)
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "tests/portable")]
sys.argv[0] = str(BUILD / "drift")  # The library is looked for beside it.

import accuracy  # noqa: E402
import drift  # noqa: E402
import models  # noqa: E402
import operations  # noqa: E402
import torch  # noqa: E402
from drift.portable_torch import calls, library, table  # noqa: E402
from models import digest  # noqa: E402
from torch.nn import functional as F  # noqa: E402

PUBLISHED = json.loads((ROOT / "tests/portable/digests.json").read_text())
X = torch.arange(1, 1201).view(4, 300).float() * 2.0**-7 - 4.7


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def command(*words, env=None):
    words = [BUILD / "drift", "portable", *words]
    return subprocess.run(words, env={**os.environ, **(env or {})}, capture_output=True, text=True)


def distance(got, exact):
    return ((got.double() - exact).norm() / exact.norm().clamp(min=1e-300)).item()


def checked_digests(python, isa, theirs, threads):
    """Gives the version of PyTorch in which they agree."""
    env = {"ATEN_CPU_CAPABILITY": theirs, "OMP_NUM_THREADS": str(threads), "MKL_DYNAMIC": "false"}
    env["OMP_WAIT_POLICY"] = "passive"
    run = command(f"--isa={isa}", "--", python, "-B", ROOT / "tests/portable/digests.py", env=env)
    assert run.returncode == 0, run.stdout + run.stderr
    assert f"with {threads} threads: all {len(PUBLISHED)} digests agree" in run.stdout
    return run.stdout.split()[1]


def test_sse2_gives_the_published_digests():
    assert checked_digests(sys.executable, "sse2", "default", 1) == torch.__version__


def test_another_pytorch_on_avx2_gives_the_published_digests():
    python = os.environ.get("DRIFT_OTHER_TORCH") or ROOT / ".deps/other-torch/bin/python3"
    assert checked_digests(python, "avx2", "avx2", 3) != torch.__version__


@pytest.mark.parametrize("name", models.MODELS)
@torch.no_grad()
def test_a_model_has_one_digest_and_about_stock_error(name):
    torch.manual_seed(0)
    x = (
        torch.rand(1, 3, 224, 224) * 4 - 2
        if name in models.SIDES
        else torch.randint(999, 9999, (1, 48))
    )
    with drift.portable():
        model = models.load(name)
        digests = {how: digest(output) for how, output in models.outputs(name, model)}
        ours = model(x)[0]
    assert digests == dict.fromkeys(digests, PUBLISHED[name])
    stock = model(x)[0]
    exact = model.double()(x.double() if name in models.SIDES else x)[0]
    assert distance(ours, exact) < 1.25 * distance(stock, exact)


def test_training_learns_and_gives_the_published_weights():
    with drift.portable():
        weights, losses = models.train()
    assert weights == PUBLISHED["training"]
    assert losses[0] > 3.9 and losses[-1] < 0.01


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 2e-6), (torch.bfloat16, 0.04)])
def test_operations_and_gradients_are_near_f64(dtype, limit):
    exact = {name: operations.results(name, torch.float64, dtype) for name in operations.CASES}
    with drift.portable():
        ours = {name: operations.results(name, dtype) for name in operations.CASES}
    for name in operations.CASES:
        for i, (got, want) in enumerate(zip(ours[name], exact[name], strict=True)):
            assert (got.dtype, got.shape) == (dtype, want.shape), (name, i)
            assert distance(got, want) <= limit, (name, i)


def test_functions_keep_their_stated_errors_on_every_instruction_set():
    edges = torch.tensor(
        [0, 1, math.inf, 88.72284, 103.97208, 0.625, 0.9375, 2.0**-149, 1 - 2.0**-24]
    )
    x = torch.cat(
        [torch.arange(-(1 << 31), 1 << 31, 10007).int().view(torch.float32), edges, -edges]
    )
    limits = accuracy.stated()
    assert set(limits) == set(accuracy.NAMES)
    for name in accuracy.NAMES:
        assert accuracy.worst(name, x)[0] <= limits[name], name
        digests = set()
        for isa in library.ISAS:
            calls.cap_isa(isa)
            digests.add(digest(calls.apply_to(name, x)))
        assert len(digests) == 1, name


def test_pow_is_accurate_and_has_the_special_cases_of_c():
    torch.manual_seed(0)
    odd = torch.tensor([0, 0.5, 1, 2, 3, 2.0**24 - 1, 2.0**24, 1e-42, 3e38, math.inf, math.nan])
    x = torch.randint(1, 0x7F800000, (300000,)).int().view(torch.float32)
    y = (torch.rand(len(x)) * 290 - 155) / x.log2()  # Results of every size.
    for a, b in [(x, y), torch.cartesian_prod(*[torch.cat([odd, -odd])] * 2).T]:
        exact = a.double() ** b.double()
        assert accuracy.errors(calls.apply("pow", a, b), exact).max() <= 0.51


def test_random_numbers_are_nearly_pytorch_s_and_rightly_distributed():
    def drawn():
        torch.manual_seed(3)
        return torch.cat([torch.randn(32), torch.randn(1001), torch.empty(45).uniform_(-2, 5)])

    stock = drawn()
    with drift.portable():
        ours, few = drawn(), torch.cat([torch.randn(3) for _ in range(400)])
        kept, waits = F.dropout(torch.ones(40000), 0.25), torch.empty(40000).exponential_(4)
        picks = torch.multinomial(torch.tensor([0.0, 1, 3]).expand(10000, 3), 1)
    torch.testing.assert_close(ours, stock, atol=1e-5, rtol=0)
    assert abs(few.mean()) < 0.1 and abs(few.std() - 1) < 0.1
    assert abs((kept == 0).float().mean() - 0.25) < 0.01 and abs(kept.mean() - 1) < 0.01
    assert abs(waits.mean() - 0.25) < 0.005 and abs((picks == 2).float().mean() - 0.75) < 0.02


def test_types_are_promoted_as_in_pytorch():
    ints, small, wide = torch.arange(1, 6), torch.tensor([3, 200], dtype=torch.uint8), X.double()

    def everything():
        return [
            *(
                ints + 2**40,
                ints * 0.5 + 1,
                7 - ints,
                ints / 2,
                ints // 2,
                ints**2,
                2**ints,
                ints.exp(),
            ),
            *(ints.sum(), ints.cumsum(0), ints @ ints, ints.add(ints, alpha=3), ints**0.5),
            *(small / 256, small[0] / 256, small + 100, small.sum(), (ints > 2) + True),
            *(wide + 0.1, wide / 3, wide.sum(), wide.mean(1), X.sum(dtype=torch.float64)),
            *(X.bfloat16().add(X, alpha=2), X.half().add(wide[0, 0], alpha=2), X.half().sum(1)),
            *(X.add(ints[0], alpha=0.5), X.bfloat16().softmax(1, torch.float32), X // 0.75),
            torch.sum(X, 1, out=wide.new_empty(0)),
        ]

    stock = everything()
    with drift.portable():
        ours = everything()
    for got, want in zip(ours, stock):
        torch.testing.assert_close(got, want)


def test_layout_and_alignment_change_no_bit():
    def everything(x):
        w = x[:3]
        return digest(
            x.sum(1), x.mean(0), x.exp(), x.softmax(1), F.linear(x, w), x.add(w[0], alpha=3)
        )

    shifted = torch.frombuffer(bytearray(b"\0" + X.numpy().tobytes()), dtype=X.dtype, offset=1)
    with drift.portable():
        views = [X, shifted.view(X.shape), X.T.contiguous().T, X.repeat_interleave(2, 1)[:, ::2]]
        assert len({everything(x) for x in views}) == 1
        x, w = X.bfloat16().view(2, 6, 100)[:, 1:], X.bfloat16().view(12, 100)
        assert digest(F.linear(x, w, w[:, 0])[1]) == digest(F.linear(x[1:], w, w[:, 0]))
        assert digest(X.sum(1)) == digest(F.pad(X, (0, 5000)).sum(1))


def test_what_only_looks_exact_does_not_depend_on_the_layout_or_the_batch():
    x = torch.tensor([math.nan, -0.1, 0.1, 3e38, -3e38, 2.0, -4.0, 0.0]).repeat(16)
    aten, rows, counts = torch.ops.aten, (X[:2] * 999).bfloat16(), torch.tensor([[301], [7]])
    functions = [
        *(F.softshrink, F.hardshrink, lambda t: t % 0.125, lambda t: t.fmod(0.125)),
        lambda t: aten.softshrink_backward(torch.ones(128), t, 0.5),
        lambda t: aten.hardswish_backward(torch.ones(128), t),
        lambda t: aten.hardtanh_backward(torch.ones(128), t, -1, 1),
    ]
    strided = x.repeat_interleave(2)[::2]
    stock = [function(strided) for function in functions]
    with drift.portable():
        for function, want in zip(functions, stock):
            assert digest(function(x).nan_to_num(7)) == digest(function(strided).nan_to_num(7))
            torch.testing.assert_close(function(x), want, equal_nan=True)
        for function in (torch.mul, torch.div, torch.floor_divide):
            want = function(rows.float(), counts).bfloat16()
            assert torch.equal(function(rows, counts), want)
            assert torch.equal(function(rows[:1], counts[:1]), want[:1])
        edge = torch.tensor([0.296875, 0.30078125], dtype=torch.bfloat16, requires_grad=True)
        (y := F.threshold(edge, 0.3, 9)).sum().backward()
        assert (y.tolist(), edge.grad.tolist()) == ([9, 0.30078125], [0, 1])


def test_of_ties_the_first_is_taken_and_of_writes_the_last():
    torch.set_num_threads(3)
    n = 100000
    places = torch.ones(n, dtype=torch.long)
    places[n // 2 :] = 0  # Two threads would write to each place.
    with drift.portable():
        for padding in (0, 500):
            assert F.pad(torch.ones(9), (0, padding)).topk(3).indices.tolist() == [0, 1, 2]
        assert X.topk(2, 0, largest=False).indices.tolist() == [[0] * 300, [1] * 300]
        values = torch.arange(n).float()
        assert (values[:9000] % 2).argsort().tolist() == [*range(0, 9000, 2), *range(1, 9000, 2)]
        assert torch.zeros(2).index_put((places,), values).tolist() == [n - 1, n // 2 - 1]
        assert torch.zeros(2).index_copy(0, places, values).tolist() == [n - 1, n // 2 - 1]
    assert not torch.are_deterministic_algorithms_enabled()


def test_the_nearest_neighbour_s_gradient_returns_to_its_source():
    with drift.portable():
        for mode, offset in (("nearest", 0), ("nearest-exact", 0.5)):
            for size, count in ((2, 41), (14, 46), (26, 22), (28, 46), (5, 8)):
                x = torch.arange(size).float().requires_grad_()
                y = F.interpolate(x[None, None], count, mode=mode).flatten()
                assert torch.equal(y, ((torch.arange(count) + offset) * (size / count)).floor())
                y.sum().backward()
                assert torch.equal(x.grad, y.long().bincount(minlength=size).float())


def test_every_way_into_pytorch_arrives_at_portable():
    def work(x):
        return F.linear(F.silu(x), x).softmax(1) + x.tanh().sum(1)

    def under(scope):
        with scope:
            return work(X)

    def in_thread():
        thread = threading.Thread(target=lambda: done.append(work(X)))
        done = []
        thread.start(), thread.join()
        return done[0]

    def backend(graph, inputs):
        return lambda *_: [torch.zeros(4, 4)]

    compiled = torch.compile(work, backend=backend)
    assert not compiled(X).any()
    stock = digest(work(X))
    encoder = torch.nn.TransformerEncoderLayer(300, 2, 8, 0, batch_first=True).eval()
    with drift.portable():
        results = [work(X), in_thread(), compiled(X), torch.vmap(work)(X[None])[0]]
        results += [work(X.clone().requires_grad_()), torch.func.jvp(work, (X,), (X,))[0]]
        results += [under(s) for s in (torch.no_grad(), torch.inference_mode(), drift.portable())]
        assert len(set(map(digest, results))) == 1 and digest(work(X)) != stock
        with torch.autocast("cpu"):
            cast = F.linear(X, X)
        assert digest(cast) == digest(X.bfloat16() @ X.bfloat16().T)
        assert digest(torch.no_grad()(encoder)(X[None])) == digest(encoder(X[None]))
        same = torch.inference_mode()(F.conv1d)(X, X.view(1, 4, 300)[..., :3], padding="same")
        assert digest(same) == digest(F.conv1d(X, X.view(1, 4, 300)[..., :3], padding=1))
        assert work(X.to("meta")).shape == (4, 4)
    assert digest(work(X)) == stock and not compiled(X).any()
    assert "DRIFT_PORTABLE" not in os.environ


def test_what_is_not_covered_is_refused_or_listed_by_name(capfd):
    sparse, z = X.to_sparse(), torch.complex(X, X)
    uncovered = {
        "aten.lgamma": X.lgamma,
        "aten.atan": torch.arange(3).atan,
        "aten.exp on torch.float64": X.double().exp,
        "aten.mm on SparseCPU tensors": lambda: sparse.mm(X.T),
        "aten.pow on complex numbers": lambda: X**1j,
        "aten.mul on complex numbers": lambda: z * z,
        "aten.mul_ on complex numbers": lambda: z.clone().mul_(1j),
        "aten.abs on complex numbers": z.abs,
        "aten.reciprocal on complex numbers": z.reciprocal,
        "aten.sgn on complex numbers": z.sgn,
        "aten.cumprod on complex numbers": lambda: z.cumprod(0),
        "aten.kaiser_window": lambda: torch.kaiser_window(5),
        "aten.geometric_": lambda: torch.ones(3).long().geometric_(1 - 1e-12),
        "aten.scatter": lambda: X.scatter(0, torch.zeros(1, 1).long(), 2.0, reduce="add"),
        "aten.mkldnn_convolution": lambda: torch.mkldnn_convolution(
            X[None, None], X[None, None], None, [0, 0], [1, 1], [1, 1], 1
        ),
        "portable_test.double": lambda: torch.ops.portable_test.double(X),
    }
    with drift.portable():
        extension = torch.library.Library("portable_test", "DEF")
        extension.define("double(Tensor x) -> Tensor")
        extension.impl("double", lambda x: x * 2, "CPU")
        for name, call in uncovered.items():
            with pytest.raises(drift.NotPortableError, match=f"^{name} is neither exact"):
                call()
    with drift.portable(allow_uncovered=True) as listed:
        results = [call() for call in [*uncovered.values()] * 2]
    assert listed >= set(uncovered)
    said = capfd.readouterr().err
    for (name, call), result in zip(uncovered.items(), results):
        assert said.count(f"drift portable: {name} is not covered") == 1
        torch.testing.assert_close(result, call())


def test_the_lists_name_real_operations_and_only_exact_ones_escape():
    from drift.portable_torch.dispatch import kernels_for
    from drift.portable_torch.exact import EXACT, EXACT_IF_REAL, EXACT_IN_ORDER, EXACT_ON_CPU

    overloads = [n for n in torch._C._dispatch_get_all_op_names() if n.startswith("aten::")]
    bases = {n: n[6:].partition(".")[0].strip("_") for n in overloads}
    listed = {
        *EXACT,
        *EXACT_IF_REAL,
        *EXACT_IN_ORDER,
        *EXACT_ON_CPU,
        *table.COVERED,
        *table.COMPOSED,
    }
    assert {name.partition(".")[0].strip("_") for name in listed} <= set(bases.values())
    native = (n for n in overloads if torch._C._dispatch_has_kernel_for_dispatch_key(n, "CPU"))
    assert {bases[n] for n in native if not kernels_for(n, print)} <= {n.strip("_") for n in EXACT}


def test_bad_arguments_raise_and_name_the_cause():
    q, index = X.view(1, 4, 10, 30), torch.tensor([4])
    with drift.portable():
        for cause, call in {
            "cannot be multiplied": lambda: F.linear(X, X.T),
            "same dtype": lambda: F.linear(X, X.half()),
            "does not fit the weight": lambda: torch.convolution(
                q, q[:, :3], None, [1], [0], [1], False, [0], 1
            ),
            "do not fit": lambda: F.scaled_dot_product_attention(q, q[..., :9], q),
            "shapes that end in": lambda: F.layer_norm(X, (300,), X[0, :9]),
            "out of range": lambda: X.index_add(0, index, X[:1]),
            "out of bounds": lambda: X.scatter_add(0, index[None], X),
            "in place": lambda: X[0].clone().add_(X, alpha=2),
            "cannot cast": index.exp_,
            "epsilon must be": lambda: F.layer_norm(X, (300,), eps=-1),
        }.items():
            with pytest.raises((RuntimeError, IndexError), match=cause):
                call()
    with pytest.raises(drift.UsageError, match="isa is 'neon'"), drift.portable(isa="neon"):
        pass


def test_the_c_interface_reports_errors_and_shares_pytorch_s_threads():
    path = BUILD / "libdrift_portable_c.so"
    functions, place = library.Library(str(path)).functions, library.pack_place(1, 0, 0, 0, 0, 0)
    assert b"x is null" in functions["sum"](library.pack_sum(1, 1, 1, 0, 0, 0, 0), place)
    assert all(b"is null" in function(None, place) for function in functions.values())
    torch.set_num_threads(5)
    assert ctypes.CDLL(str(path)).omp_get_max_threads() == 5
    assert b"libtorch" not in path.read_bytes()


def test_the_command_covers_children_and_passes_output_and_status_through():
    child = "import torch; print(torch.arange(9.).exp().sum().item()); torch.ones(1).lgamma()"
    parent = (
        f"import subprocess, sys; sys.exit(7 + subprocess.call([sys.executable, '-c', {child!r}]))"
    )
    with drift.portable():
        expected = f"{torch.arange(9.0).exp().sum().item()}\n"
        inside = subprocess.run([sys.executable, "-c", child], capture_output=True, text=True)
    assert "NotPortableError: aten.lgamma is neither" in inside.stderr
    run = command("--allow-uncovered", "--", sys.executable, "-c", parent)
    assert (run.returncode, run.stdout) == (7, expected)
    assert run.stderr == "drift portable: aten.lgamma is not covered, so its bits may vary\n"


def test_the_command_says_when_it_had_no_effect():
    run = command("--", "sh", "-c", "kill -9 $$")
    assert run.returncode == 137 and "nothing ran on portable" in run.stderr
    for words, cause in [((), "give a command"), (("--", "no-such-program"), "cannot run")]:
        run = command(*words)
        assert run.returncode == 2 and cause in run.stderr
