#include <fmt/format.h>

#include <climits>
#include <cmath>
#include <regex>
#include <set>

#include "reference/numbers/divide_up.h"
#include "reference/operation.h"
#include "reference/ops/rows/row_shape.h"
#include "reference/ops/scatter/scatter_probes.h"
#include "reference/ops/scatter/scatter_reference.h"
#include "reference/tensor/digest.h"
#include "reference/tensor/files/tensor_file.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

using Indices = Scatter::Indices;

constexpr std::array kIndicesNames{"uniform", "zipf", "equal"};

const Scatter& ScatterOf(const Problem& problem) { return std::get<Scatter>(problem.op); }

struct GivenScatter {
  std::optional<int64_t> n, width, into;
  std::optional<Indices> indices;
};

GivenScatter ParseScatterShape(const std::string& text) {
  static const std::regex form(
      R"((?:_n(\d{1,18}))?(?:_d(\d{1,18}))?(?:_into(\d{1,18}))?(?:_(uniform|zipf|equal))?)");
  constexpr size_t kLongest = 80;
  const std::string parts = text.empty() ? "" : "_" + text;
  std::smatch match;
  if (text.size() > kLongest || !std::regex_match(parts, match, form)) {
    throw UsageError(fmt::format(
        "shape '{}': a scatter-add is written as in n131072_d64_into1000 (rows of x, their width, "
        "rows of y), then if needed _zipf or _equal",
        text));
  }
  const auto number = [&](size_t i) {
    return match[i].matched ? std::optional<int64_t>(std::stoll(match[i])) : std::nullopt;
  };
  GivenScatter shape{number(1), number(2), number(3), std::nullopt};
  if (match[4].matched) {
    shape.indices = static_cast<Indices>(std::ranges::find(kIndicesNames, match[4].str()) -
                                         kIndicesNames.begin());
  }
  return shape;
}

// In f64, which holds an index that i32 cannot. Throws unless each lies below `end`.
Tensor ReadIndices(const std::string& path, int64_t end) {
  TensorFile file(path);
  if (!file.holds_integers())
    throw UsageError(path + " holds no integers; save the indices as int32 or int64");
  Tensor indices(DType::kF64, Layout::RowMajor(file.shape()));
  std::move(file).ReadInto(indices);
  ForEachChunk(indices, [&](int64_t first, std::span<const double> values) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (values[i] >= 0 && values[i] < static_cast<double>(end)) continue;
      throw UsageError(fmt::format("{}: element {} is {:.0f}, but an index must be from 0 to {}",
                                   path, indices.layout().PositionText(first + i), values[i],
                                   end - 1));
    }
  });
  return indices;
}

// x's leading axes are those of the index, and the others make up a row.
void FillFromFiles(const std::string& x_path, const std::string& index_path, GivenScatter& shape) {
  const auto fill = [](std::optional<int64_t>& size, int64_t value, const char* name,
                       const TensorFile& file) {
    if (size.value_or(value) != value)
      throw UsageError(fmt::format("{}, so {} is {} and not {}", file.Text(), name, value, *size));
    size = value;
  };
  std::vector<int64_t> leading;
  if (!index_path.empty()) {
    if (shape.indices)
      throw UsageError("the indices come from a file, so the shape cannot say how to draw them");
    const Tensor indices = ReadIndices(index_path, shape.into.value_or(INT_MAX));
    leading = indices.layout().shape;
    fill(shape.n, indices.layout().Elements(), "n", TensorFile(index_path));
    double largest = 0;
    ForEachChunk(indices, [&](int64_t, std::span<const double> values) {
      largest = std::max(largest, std::ranges::max(values));
    });
    shape.into = shape.into.value_or(static_cast<int64_t>(largest) + 1);
  }
  if (x_path.empty()) return;
  const TensorFile x(x_path);
  const std::vector<int64_t>& sizes = x.shape();
  const int64_t elements = Layout::RowMajor(sizes).Elements();
  const bool has_leading = !leading.empty() && leading.size() <= sizes.size() &&
                           std::equal(leading.begin(), leading.end(), sizes.begin());
  if (!has_leading) fill(shape.n, sizes.size() == 1 ? elements : elements / sizes.back(), "n", x);
  fill(shape.width, elements / shape.n.value_or(1), "d", x);
}

void DrawIndices(const Scatter& scatter, Random random, Tensor& tensor) {
  // Zipf's law: row r is drawn in proportion to 1 / (r + 1).
  std::vector<double> below(scatter.indices == Indices::kZipf ? scatter.into : 0);
  for (size_t row = 0; row < below.size(); ++row)
    below[row] = (row == 0 ? 0 : below[row - 1]) + 1 / static_cast<double>(row + 1);
  const auto draw = [&](Random at) -> int64_t {
    if (scatter.indices == Indices::kEqual) return scatter.into / 2;
    if (scatter.indices == Indices::kUniform) return at.Below(scatter.into);
    return std::ranges::lower_bound(below, at.Uniform() * below.back()) - below.begin();
  };
  tensor.Fill([&](int64_t, int64_t i, std::span<double> values) {
    for (double& value : values) value = static_cast<double>(draw(random.At(i++)));
  });
}

// Each call has its own dense columns of x and y, as under tensor parallelism, and all the indices.
Recut ScatterColumns(const Problem& problem) {
  const int64_t width = ScatterOf(problem).width;
  const std::set<int64_t> usual{DivideUp(width, 8), DivideUp(width, 4), DivideUp(width, 2), width};
  const auto calls = [=](int64_t columns) {
    std::vector<Overlap> slices;
    for (int64_t first = 0; first < width && columns <= width; first += columns) {
      slices.push_back({problem, {{"x", {first}}, {"y", {first}}}});
      std::get<Scatter>(slices.back().problem.op).width = std::min(columns, width - first);
    }
    return slices;
  };
  return {"n", "the columns in one call", {problem}, {usual.begin(), usual.end()}, calls};
}

class ScatterOperation : public Operation {
 public:
  std::string_view name() const override { return "scatter_add"; }

  bool HasType(DType dtype) const override { return !IsFp8(dtype); }
  bool HasInput(InputKind input) const override {
    return Operation::HasInput(input) || input == InputKind::kSmall;
  }
  bool IsBoundByMemory() const override { return true; }
  std::string_view ShapeForm() const override { return "n131072_d64_into1000[_zipf|_equal]"; }
  std::vector<Flag> Flags() const override {
    using enum Flag::Kind;
    return {{"x", kTensor}, {"index", kOtherTensor}, {"a", kTensor}, {"b", kOtherTensor}};
  }
  bool Recognises(const std::string& shape) const override {
    return shape.find("into") != std::string::npos;
  }

  Problem::Op Read(const Request& request) const override {
    GivenScatter shape = ParseScatterShape(request.shape);
    if (shape.into) ValidateSize("into", *shape.into);
    FillFromFiles(FileFor(request.files, "x", Scatter::kX),
                  FileFor(request.files, "index", Scatter::kIndex), shape);
    if (!shape.n || !shape.width || !shape.into) {
      throw UsageError(fmt::format("the shape lacks {}; a whole one is n131072_d64_into1000",
                                   !shape.n       ? "n (the rows of x)"
                                   : !shape.width ? "d (their width)"
                                                  : "into (the rows of y)"));
    }
    return Scatter{*shape.n, *shape.width, *shape.into, shape.indices.value_or(Indices::kUniform)};
  }

  void Validate(const Problem& problem) const override {
    const Scatter& scatter = ScatterOf(problem);
    if (IsFp8(problem.out_dtype)) throw UsageError("scatter_add has no fp8 output");
    ValidateSize("d", scatter.width);
    for (const auto& [name, rows] : {std::pair{"n", scatter.n}, std::pair{"into", scatter.into}}) {
      ValidateSize(name, rows);
      if (rows * scatter.width <= INT_MAX) continue;
      throw UsageError(fmt::format("{} times d is {}, and a tensor has at most {} elements", name,
                                   rows * scatter.width, INT_MAX));
    }
  }

  std::vector<SuiteEntry> Entries(Suite suite) const override {
    if (suite == Suite::kDefault) return {{"n16384_d64_into1000_zipf"}};
    if (suite != Suite::kSelftest) return {};
    std::vector<SuiteEntry> entries;
    AddChecks(entries, "exact inputs", {"n512_d16_into32"});
    AddChecks(entries, "ragged shapes",
              {"n1_d1_into1", "n301_d7_into53_zipf", "n97_d3_into5_equal"});
    for (const DType dtype : {DType::kF64, DType::kF16, DType::kBf16})
      AddChecks(entries, "types", {"n301_d5_into11"}, dtype);
    return entries;
  }

  std::string ShapeName(const Problem& problem) const override {
    const Scatter& scatter = ScatterOf(problem);
    std::string sizes = fmt::format("n{}_d{}_into{}", scatter.n, scatter.width, scatter.into);
    if (scatter.indices == Indices::kUniform) return sizes;
    return sizes + "_" + kIndicesNames[static_cast<size_t>(scatter.indices)];
  }
  // The number of terms depends on the indices, so it is the reference's to say.
  Facts Describe(const Problem& problem) const override {
    const Scatter& scatter = ScatterOf(problem);
    Facts facts{{"n", scatter.n}, {"width", scatter.width}, {"into", scatter.into}};
    if (problem.input != InputKind::kFile || scatter.indices != Indices::kUniform)
      facts["indices"] = std::string(kIndicesNames[static_cast<size_t>(scatter.indices)]);
    return facts;
  }
  double Flops(const Problem& problem) const override {
    return static_cast<double>(ScatterOf(problem).n * ScatterOf(problem).width);
  }

  std::vector<Operand> Operands(const Problem& problem) const override {
    const Scatter& scatter = ScatterOf(problem);
    return {{"x", problem.dtype, Layout::RowMajor({scatter.n, scatter.width})},
            {"index", DType::kI32, Layout::RowMajor({scatter.n})}};
  }
  std::vector<Operand> Results(const Problem& problem) const override {
    const Scatter& scatter = ScatterOf(problem);
    return {{"y", problem.out_dtype, Layout::RowMajor({scatter.into, scatter.width})}};
  }

  // A line of values runs down a column, as the sums do.
  void Generate(const Problem& problem, const std::string& operand, Tensor& tensor) const override {
    const Random random = Random(problem.seed).Of(operand);
    if (operand == "index") return DrawIndices(ScatterOf(problem), random, tensor);
    const Distribution distribution(
        problem.input, tensor.dtype(),
        problem.input == InputKind::kCancel ? Role::kRightFactor : Role::kLeftFactor);
    tensor.Fill([&](int64_t row, int64_t column, std::span<double> values) {
      for (double& value : values) value = distribution.Draw(random.At(column++), row);
    });
  }

  // Either may come from a file. Beside a file of indices, x is normal, as a gradient is.
  LoadedInputs Load(const Problem& problem, const TensorFiles& files) const override {
    if (problem.input != InputKind::kFile) return Operation::Load(problem, files);
    Problem drawn = problem;
    drawn.input = InputKind::kNormal;
    LoadedInputs inputs{AllocateInputs(problem), ""};
    Tensor& x = inputs.tensors[Scatter::kX];
    Tensor& index = inputs.tensors[Scatter::kIndex];
    if (const std::string path = FileFor(files, "x", Scatter::kX); path.empty()) {
      Generate(drawn, "x", x);
    } else {
      inputs.rounded["x"] = TensorFile(path).ReadInto(x);
    }
    if (const std::string path = FileFor(files, "index", Scatter::kIndex); path.empty()) {
      Generate(drawn, "index", index);
    } else {
      ForEachChunk(ReadIndices(path, ScatterOf(problem).into),
                   std::bind_front(&Tensor::Write, &index));
    }
    inputs.digest = InputDigest(inputs.tensors);
    return inputs;
  }

  Reference ComputeReference(const Problem& problem, const Inputs& inputs, double /*max_flops*/,
                             size_t /*output*/) const override {
    return ScatterReference(problem, inputs);
  }
  // Each output's value, scale, reach and margins, and its sum while a probe is made.
  double ReferenceBytes(const Problem& problem) const override {
    return 48 * static_cast<double>(OutputLayout(problem).Elements());
  }
  Limit LimitOf(const Problem& problem, const Arithmetic& arithmetic, const Reference& reference,
                size_t /*output*/) const override {
    return reference.limit_of(reference, arithmetic, FormatOf(problem.out_dtype));
  }
  Diagnosis Diagnose(const Problem& problem, const Inputs& inputs, Answer& answer,
                     const Tensor& observed, size_t /*output*/) const override {
    return DiagnoseScatter(problem, inputs, answer, observed);
  }
  std::vector<double> Terms(const Problem& problem, const Inputs& inputs,
                            int64_t index) const override {
    return ScatterTerms(ScatterOf(problem), inputs, index);
  }
  ProbeSeries ExactProbes(const Problem& problem, int precision) const override {
    return ScatterExactProbes(problem, precision);
  }
  ProbeSeries PrecisionProbes(const Problem& problem, int precision) const override {
    return ScatterPrecisionProbes(problem, precision);
  }

  // Every row of x can reach every row of y, so there is no batch. Terms that --vary pairs up to
  // cancel take their index along.
  std::optional<Anatomy> Dissect(const Problem& problem) const override {
    return Anatomy{.operands = {{.sum = 0}, {.sum = 0}},
                   .sum_length = ScatterOf(problem).n,
                   .recuts = {ScatterColumns(problem)}};
  }
};

}  // namespace

const Operation& OperationFor(const Scatter& /*scatter*/) {
  static const ScatterOperation operation;
  return operation;
}

}  // namespace drift
