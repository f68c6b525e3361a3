"""drift report: the figures' geometry and content, and the page."""

import html
import itertools
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import installed
from drift.commands.report import KINDS
from drift.report import marks
from drift.report.figures import drawings, few_drawings
from drift.report.sheet import house_style
from drift.report.subject import Look, fields_by_problem
from drift.results.run import make_run
from made_up import FAILED, OVERFLOWED, RACE, SIMULATED, THROTTLED, WRONG, document, row, search
from matplotlib.colors import to_rgb

DEEP = "gemm/f32/64x64x16777216/uniform"
HOSTILE = '</td><script>alert(1)</script><img src=x onerror="alert(1)">$\\frac{$'


def draw(*documents, kinds=KINDS, width=3.4):
    runs = [make_run(f"{index}.json", each) for index, each in enumerate(documents)]
    with house_style():
        found = list(drawings(fields_by_problem(runs), kinds, 1, Look("l2_rel_err", width)))
        for drawing in found:
            drawing.sheet.figure.draw_without_rendering()
    return found


def labels(figure):
    found = list(figure.texts)
    for axes in figure.axes:
        found += [*axes.texts, axes.xaxis.label, axes.yaxis.label]
        found += axes.get_xticklabels() + axes.get_yticklabels()
    return [label for label in found if label.get_text()]


def words(drawing):
    return " ".join(label.get_text() for label in labels(drawing.sheet.figure))


def layout_faults(figure):
    with house_style():
        renderer = figure.canvas.get_renderer()
        boxes = [(label.get_text(), label.get_window_extent(renderer)) for label in labels(figure)]
    faults = [(a, b) for (a, x), (b, y) in itertools.combinations(boxes, 2) if x.overlaps(y)]
    inside = figure.bbox.contains
    return faults + [text for text, box in boxes if not (inside(*box.min) and inside(*box.max))]


SCENES = {
    "hundreds": [
        document(search(400) + search(9, problem=DEEP), "A GPU with a very long name 80GB HBM3"),
        document([{**each, **SIMULATED} for each in search(30)]),
    ],
    "twenty in one corner": [document([row(f"cublas/{i}", 10, 1e-7) for i in range(20)])],
    "zeros and extremes": [
        document(
            [
                row("cublas/exact", 0.01, 0),
                row(f"cublas/{HOSTILE}{'W' * 90}", 1e7, 1e-17, workspace_bytes=1 << 36, runs=1),
                row("eigen/a", 0.3, 0.9, workspace_bytes=1),
            ],
            HOSTILE,
        )
    ],
    "only zeros": [document([row("cublas/a", 5, 0), row("eigen/a", 5, 0)])],
}


@pytest.mark.parametrize("scene", SCENES)
def test_labels_neither_overlap_nor_leave_the_figure(scene):
    found = draw(*SCENES[scene])
    expected = {"throughput", "machines", "bits", "error-k", "error-splits", "workspace"}
    assert {drawing.kind for drawing in found} >= (expected if scene == "hundreds" else {"bits"})
    for drawing in found:
        assert drawing.sheet.figure.get_figwidth() == 3.4
        assert layout_faults(drawing.sheet.figure) == [], drawing.kind
        if scene != "only zeros":
            assert all(len(axes.get_xticks()) >= 2 for axes in drawing.sheet.figure.axes)


def test_the_layout_check_sees_a_planted_overlap():
    (drawing,) = draw(document([row("cublas/a")]), kinds=["throughput"])
    drawing.sheet.put("planted", 0.4, drawing.sheet.depth - 0.06, 7)
    assert len(layout_faults(drawing.sheet.figure)) >= 1


def test_the_front_the_fills_and_who_is_left_out():
    rows = [
        row("cublas/accurate", 40, 1e-7),
        row("cublas/beaten", 50, 1e-6),
        row("cublas/race", 10, 1e-4, **RACE),
        row("cublas/wrong", 1, 1e-9, **WRONG),
        row("cublas/overflowed", 1, 1e-9, **OVERFLOWED),
        row("cublas/failed", **FAILED),
        row("reference/fp64", 1, 0),
    ]
    (drawing,) = draw(document(rows), kinds=["throughput"])
    lines = drawing.sheet.figure.axes[0].lines
    drawn = [(e.get_fillstyle(), *e.get_xdata()) for e in lines if e.get_marker() == "s"]
    assert drawn == [("full", 1e-7), ("full", 1e-6), ("none", 1e-4)]
    (front,) = (line for line in lines if line.get_drawstyle() == "steps-post")
    assert np.allclose(front.get_xydata()[:2], [[1e-7, 838.8608], [1e-4, 3355.4432]], atol=0)
    assert "Not drawn: 3 variants" in drawing.caption


def test_simulated_rows_are_labelled_and_on_no_speed_axis():
    found = draw(document([{**each, **SIMULATED} for each in search(30) + search(3, problem=DEEP)]))
    assert {drawing.kind for drawing in found} == {"bits", "error-k", "error-splits"}
    assert all("simulated" in words(e) and "Not measured: simulated" in e.caption for e in found)
    (both,) = draw(document([row("cublas/a", 1, **SIMULATED), row("eigen/a")]), kinds=["machines"])
    assert [e.get_marker() for e in both.sheet.figure.axes[0].lines] == ["^", "|"]  # Eigen's.


def test_bits_are_not_shared_across_different_inputs():
    same, other = (document([row("cublas/a", **keys)]) for keys in ({}, {"input_digest": "0" * 16}))
    assert "1 output from" in draw(same, same, kinds=["bits"])[0].caption
    assert re.search(
        "2 outputs from.*different inputs", draw(same, other, kinds=["bits"])[0].caption
    )


def test_colours_stay_apart_without_red_or_green_cones():
    """Projects linear RGB onto what each kind of dichromat sees, and measures in CIELAB."""
    protan = [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]]
    deutan = [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]]

    def lab(linear):
        to_xyz = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]
        x, y, z = np.cbrt(np.maximum(to_xyz @ linear.T, 0.00262))
        return np.transpose([116 * y - 16, 500 * (x - y), 200 * (y - z)])

    def least_distance(colours):
        linear = np.array([to_rgb(colour) for colour in colours]) ** 2.2
        views = [lab(np.clip(linear @ np.transpose(m), 0, 1)) for m in (protan, deutan)]
        return min(np.linalg.norm(a - b) for v in views for a, b in itertools.combinations(v, 2))

    assert least_distance(marks.COLOURS) > 15 > least_distance(["#d62728", "#2ca02c"])
    assert len({marks.mark(index)["marker"] for index in range(12)}) == 12


def test_files_of_a_real_run(cli, real, tmp_path):
    path = real("--shape=24x20x700", "--backend=eigen,reference")
    assert (
        "No error-splits figure"
        in cli("report", path, "-o", "new/out", "--figures=throughput,error-splits").out
    )
    folder = tmp_path / "new/out"
    stem = "throughput-gemm-f32-24x20x700-uniform"
    for suffix, start in (("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml")):
        assert (folder / f"{stem}.{suffix}").read_bytes().startswith(start)
    assert b"Type3" not in (folder / f"{stem}.pdf").read_bytes()
    page = (folder / "index.html").read_text()
    assert str(path.parent) not in page and path.name in page
    assert re.findall(r'src="(.{5})', page) == ["data:"] and "://" not in page
    context = json.loads(path.read_text())["context"]
    methods = (folder / "methods.txt").read_text()
    for fact in (context["cpu"]["name"], context["libraries"]["eigen"], "seed 1", "over 3 runs"):
        assert fact in methods
    assert html.escape(methods.strip()) in page


@pytest.fixture
def hostile_page(cli, save, tmp_path):
    rows = [row(f"cublas/{HOSTILE}", 9, message=HOSTILE), row("cublas/failed", **FAILED)]
    rows += [row(f"cublas/v{index}", 10 + index) for index in range(1100)]
    path = save(*rows, gpu_name=HOSTILE, os=HOSTILE, complete=False)
    cli("report", path, "-o", ".", "--figures=throughput", "--formats=svg")
    return tmp_path / "index.html"


def test_names_stay_text_in_the_page(hostile_page):
    page = hostile_page.read_text()
    assert page.count("<script") == page.count("<img") == 1
    assert html.escape(HOSTILE) in page and "is incomplete" in page


VISITOR = """<iframe src="index.html" onload="visit(contentDocument)"></iframe><pre></pre><script>
function visit(page) {
  const names = () => [...page.querySelector("tbody").rows].map((row) => row.cells[1].textContent);
  const sort = () => page.querySelectorAll("th button")[2].click();
  const filter = (value) => {
    page.getElementById("filter").value = value;
    page.getElementById("filter").dispatchEvent(new Event("input"));
    return names();
  };
  const seen = { picture: page.images[0].naturalWidth > 0, atFirst: names().length };
  page.getElementById("more").click();
  sort();
  seen.rising = [names()[0], ...names().slice(-2)];
  sort();
  seen.falling = [names()[0], ...names().slice(-2)];
  seen.filtered = filter("V109 -v1091 -v1095");
  document.querySelector("pre").textContent = JSON.stringify(seen);
}</script>"""


def test_the_page_sorts_and_filters_in_a_browser(hostile_page, tmp_path):
    (tmp_path / "visitor.html").write_text(VISITOR)
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--disable-background-networking", f"--user-data-dir={tmp_path}/profile"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND")
    command = [installed("chromium", "chromium"), *flags, (tmp_path / "visitor.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=100).stdout
    assert json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1])) == {
        "picture": True,
        "atFirst": 1000,
        "rising": [f"cublas/{HOSTILE}", "cublas/v1099", "cublas/failed"],
        "falling": ["cublas/v1099", f"cublas/{HOSTILE}", "cublas/failed"],
        "filtered": [f"cublas/v109{end}" for end in [9, 8, 7, 6, 4, 3, 2, 0, ""]],
    }


def test_without_matplotlib(cli, save, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    error = cli("report", save(row("a/b")), "-o", "out", status=2).err
    assert "-m pip install matplotlib" in error and not (tmp_path / "out").exists()


def curves(drawing):
    """The points of each line that joins several."""
    lines = [line for line in drawing.sheet.figure.axes[0].lines if line.get_linestyle() != "None"]
    return [list(zip(*line.get_data())) for line in lines]


def test_the_teaching_kernels_are_one_kernel_that_starts_at_portable():
    rows = [row("portable/cuda", error=4e-7)] + [
        row(f"splitk/splitk:{n}/reduce:{how}/threads:{t}", error=e, settings={"splitk": n})
        for how, errors in (("atomic", (3e-7, 2e-7)), ("output", (5e-7, 6e-7)))
        for n, e in zip((2, 8), errors)
        for t in (1, 2)
    ]
    (drawing,) = draw(document(rows), kinds=["error-splits"])
    assert curves(drawing) == [[(1, 4e-7), (2, 3e-7), (8, 2e-7)], [(1, 4e-7), (2, 5e-7), (8, 6e-7)]]
    assert "atomic reduce:output" in words(drawing) and "one piece is portable" in drawing.caption
    on_gpu = [{**each, "device": "gpu"} for each in rows]
    (drawing,) = draw(document(on_gpu + search(4)), kinds=["error-splits"])
    assert "Lines: cublaslt" in drawing.caption


def test_each_method_of_a_sum_is_a_line():
    rows = [
        row(f"splitk/{how}/cuda", error=e, problem=f"sum/f32/1x1x{n}/a", settings={"method": how})
        for how, errors in (("sequential", (1e-7, 1e-5)), ("tree", (2e-8, 3e-8)))
        for n, e in zip((64, 4096), errors)
    ]
    whole = document(rows)
    for problem in whole["problems"]:
        problem["shape"] = {"terms": problem["shape"]["k"]}
    (drawing,) = draw(whole, kinds=["error-k"])
    assert curves(drawing) == [[(64, 1e-7), (4096, 1e-5)], [(64, 2e-8), (4096, 3e-8)]]
    assert "sequential tree" in words(drawing) and "default" not in words(drawing)


def test_attentions_error_is_drawn_against_the_length_of_a_prefill(real):
    shapes = ",".join(f"sq{n}_sk{n}_d16_causal" for n in (8, 32, 128))
    flags = ("--op=attention", f"--shape={shapes}", "--backend=textbook", "--threads=1")
    whole = json.loads(real(*flags).read_text())
    problems = fields_by_problem([make_run("a.json", whole)])
    with house_style():
        (drawing,) = (
            e for e in few_drawings(problems, Look("l2_rel_err", 3.4)) if e.kind == "error-k"
        )
    rows = (row for row in whole["benchmarks"] if row["settings"]["method"] == "three_pass")
    assert curves(drawing)[0] == list(zip((8, 32, 128), (row["l2_rel_err"] for row in rows)))
    assert drawing.sheet.figure.axes[0].get_xlabel() == "Keys"


def test_a_speed_axis_owns_up_to_disturbed_times():
    rows = [row("cublas/a", workspace_bytes=64, **THROTTLED), row("eigen/a")]
    found = draw(document([*rows, row("cublas/b", 200)]))
    noted = {each.kind for each in found if "1 of the times, the GPU was throttled" in each.caption}
    assert noted == {"throughput", "workspace", "machines"}
    assert {each.kind for each in found if "\N{DAGGER}" in words(each)} == noted
