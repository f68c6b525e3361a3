#include "reference/ops/rows/row_operation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "reference/cpu/threads.h"
#include "reference/error/diagnosis.h"
#include "reference/numbers/divide_up.h"
#include "reference/tensor/files/tensor_file.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

// The reference covers every output, and with its limit takes 24 bytes for each.
constexpr int64_t kMostElements = int64_t{1} << 27;
constexpr int64_t kMostProbes = 4;

std::vector<Operand> AsOperands(const std::vector<RowOperation::Part>& parts, DType dtype,
                                RowShape shape) {
  std::vector<Operand> operands;
  operands.reserve(parts.size());
  for (const RowOperation::Part& part : parts) {
    operands.push_back({part.name, dtype,
                        part.per_column ? Layout::RowMajor({shape.width})
                                        : Layout::RowMajor({shape.rows, shape.width})});
  }
  return operands;
}

// The leading axes fold into rows.
RowShape Folded(const std::string& name, const TensorFile& file) {
  const Layout layout = Layout::RowMajor(file.shape());
  if (layout.Elements() == 0)
    throw UsageError(fmt::format("{}: {}, and is empty", name, file.Text()));
  return {layout.Rows(), layout.Columns()};
}

// A way of computing that could explain an observed output.
struct Excuse {
  Rounding rounding;
  Diagnosis::Kind kind;
  std::string text;
  std::optional<DType> steps = std::nullopt;  // What intermediate values are rounded to, below f32.
};

// From the most accurate down. Mixed precision leaves 16-bit values in a problem of f32.
std::vector<Excuse> ExcusesFor(const Problem& problem, const Tensor& observed) {
  using enum Diagnosis::Kind;
  const Format output = FormatOf(problem.out_dtype);
  std::vector<Excuse> excuses{
      {Rounding(Arithmetic(), output), kRounding, "ordinary rounding, as from arithmetic in f32"}};
  std::vector<std::pair<DType, Format>> narrow;  // Of the steps, and of the output.
  for (const DType dtype : {DType::kF16, DType::kBf16}) {
    const Format format = FormatOf(dtype);
    if (problem.dtype == dtype || problem.out_dtype == dtype) {
      narrow.emplace_back(dtype, output);
    } else if (problem.out_dtype == DType::kF32 && HoldsValuesOf(observed, dtype)) {
      narrow.emplace_back(dtype, format);
      excuses.push_back({Rounding(Arithmetic(), format), kReducedPrecision,
                         fmt::format("as from arithmetic in f32, rounded to {}", format.name)});
    }
  }
  for (const auto& [steps, result] : narrow) {
    excuses.push_back(
        {Rounding::Stepwise(FormatOf(steps), result), kReducedPrecision,
         fmt::format("as if intermediate values were rounded to {}", FormatOf(steps).name), steps});
  }
  for (const auto& [steps, result] : narrow) {
    excuses.push_back(
        {Rounding::Narrow(FormatOf(steps), result), kUnclear,
         fmt::format("beyond ordinary rounding. Sums in {} could do that, and so could a fault",
                     FormatOf(steps).name)});
  }
  return excuses;
}

}  // namespace

std::vector<Flag> RowOperation::Flags() const {
  std::vector<Flag> flags;
  flags.reserve(inputs_.size());
  for (const Part& input : inputs_) flags.push_back({input.name, Flag::Kind::kTensor});
  return flags;
}

RowShape RowOperation::ReadShape(const std::string& text, const Request& request) const {
  const std::optional<RowShape> written = ParseRowShape(text);
  if (!written && (!request.shape.empty() || request.files.empty()))
    throw UsageError(fmt::format("shape '{}' is not ROWSxWIDTH, as in 8x4096", request.shape));
  if (request.files.empty()) return written.value_or(RowShape());

  std::optional<RowShape> shape = written;
  for (const Part& input : inputs_) {
    if (!request.files.contains(input.name)) {
      if (input.unused) continue;
      throw UsageError(
          fmt::format("{0} needs the tensor {1}: give --tensor={1}=FILE", name_, input.name));
    }
    const TensorFile file(request.files.at(input.name));
    const RowShape held = Folded(input.name, file);
    if (!shape) shape = held;
    if (held == RowShape{input.per_column ? 1 : shape->rows, shape->width}) continue;
    throw UsageError(
        fmt::format("{}: {}, but must have {}{} values, as {}", input.name, file.Text(),
                    input.per_column ? "" : fmt::format("{} rows of ", shape->rows), shape->width,
                    written            ? "--shape says"
                    : input.per_column ? "each row of x has"
                                       : "x has"));
  }
  return shape.value_or(RowShape());
}

void RowOperation::Validate(const Problem& problem) const {
  const RowShape shape = ShapeOf(problem);
  ValidateSize("ROWS", shape.rows);
  ValidateSize("WIDTH", shape.width);
  if (shape.rows * shape.width > kMostElements) {
    throw UsageError(fmt::format(
        "{}x{} is more than 2^27 elements, which is the limit for {}, as every output is checked; "
        "take fewer rows",
        shape.rows, shape.width, name_));
  }
  if (IsFp8(problem.out_dtype)) {
    throw UsageError(
        fmt::format("--out_dtype={} does not go with {}", NameOf(problem.out_dtype), name_));
  }
}

std::string RowOperation::ShapeName(const Problem& problem) const {
  return fmt::format("{}x{}", ShapeOf(problem).rows, ShapeOf(problem).width);
}

Facts RowOperation::Describe(const Problem& problem) const {
  const RowShape shape = ShapeOf(problem);
  return {{"rows", shape.rows}, {"width", shape.width}, {"terms", shape.width}};
}

std::vector<Operand> RowOperation::Operands(const Problem& problem) const {
  return AsOperands(inputs_, problem.dtype, ShapeOf(problem));
}

std::vector<Operand> RowOperation::Results(const Problem& problem) const {
  return AsOperands(outputs_, problem.out_dtype, ShapeOf(problem));
}

// The kind of input is that of x. A uniform dy follows x halfway, so that no term of a gradient
// averages out.
void RowOperation::Generate(const Problem& problem, const std::string& operand,
                            Tensor& tensor) const {
  const bool is_uniform = problem.input == InputKind::kUniform;
  const Distribution of_x(problem.input, tensor.dtype(), Role::kAddend);
  const Distribution normal(InputKind::kNormal, tensor.dtype(), Role::kAddend);
  const Random x = Random(problem.seed).Of("x");
  const Random own = Random(problem.seed).Of(operand);
  const auto fill = [&](const auto& draw) {
    tensor.Fill([&](int64_t row, int64_t column, std::span<double> values) {
      const Random line = own.At(row);
      const Random line_of_x = x.At(row);
      for (double& value : values) value = draw(line, line_of_x, column++);
    });
  };
  if (operand == "x") {
    fill([&](Random line, Random, int64_t k) { return of_x.Draw(line, k); });
  } else if (operand == "dy") {
    fill([&](Random line, Random line_of_x, int64_t k) {
      return is_uniform ? (line.At(k).Uniform() + of_x.Draw(line_of_x, k)) / 2
                        : normal.Draw(line, k);
    });
  } else {
    const double lowest = operand == "w" ? 0.5 : -0.5;
    fill([&](Random line, Random, int64_t k) { return lowest + line.At(k).Uniform(); });
  }
}

LoadedInputs RowOperation::Load(const Problem& problem, const TensorFiles& files) const {
  if (problem.input != InputKind::kFile) return Operation::Load(problem, files);
  LoadedInputs inputs{AllocateInputs(problem), ""};
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Part& input = inputs_[i];
    Tensor& tensor = inputs.tensors[i];
    if (input.unused && !files.contains(input.name)) {
      tensor.Fill([](int64_t, int64_t, std::span<double> values) { std::ranges::fill(values, 0); });
    } else {
      inputs.rounded[input.name] = OperandFile(files, input.name, i).ReadInto(tensor);
    }
  }
  inputs.digest = InputDigest(inputs.tensors);
  return inputs;
}

Limit RowOperation::LimitFor(const Problem& problem, std::span<const Tensor> inputs, size_t output,
                             const Reference& reference, const Rounding& rounding,
                             SumLoss sums) const {
  return LimitOfIntervals(reference, rounding, [&](const IntervalSink& sink) {
    Enclose(problem, inputs, output, rounding, sums, sink);
  });
}

Reference RowOperation::ComputeReference(const Problem& problem, const Inputs& inputs,
                                         double /*max_flops*/, size_t output) const {
  Inputs widened;
  widened.reserve(inputs.size());
  std::vector<const double*> pointers;
  for (const Tensor& input : inputs) {
    widened.push_back(input.ConvertedTo(DType::kF64));
    pointers.push_back(reinterpret_cast<const double*>(widened.back().data()));
  }
  Reference reference;
  reference.method = "fp64";
  for (const bool scales : {false, true}) {
    std::vector<double>& target = scales ? reference.scale : reference.value;
    target.resize(Results(problem)[output].layout.Elements());
    std::vector<double*> outputs(outputs_.size());
    outputs[output] = target.data();
    Compute(problem, {pointers.data(), outputs.data(), DefaultThreads(), scales});
  }
  const RowShape shape = ShapeOf(problem);
  reference.sum.products = outputs_[output].per_column ? shape.rows : shape.width;

  // A limit costs a pass over the inputs, and most variants declare one of two things.
  const auto recent = std::make_shared<std::vector<std::pair<Rounding, Limit>>>();
  reference.limit_of = [=, this, inputs = std::span(inputs)](
                           const Reference& self, const Arithmetic& arithmetic, const Format& out) {
    const Rounding rounding(arithmetic, out);
    for (const auto& [known, limit] : *recent) {
      if (known == rounding) return limit;
    }
    if (recent->size() == 2) recent->erase(recent->begin());
    return recent
        ->emplace_back(rounding,
                       LimitFor(problem, inputs, output, self, rounding, SumLoss::kWorstCase))
        .second;
  };
  return reference;
}

Limit RowOperation::LimitOf(const Problem& problem, const Arithmetic& arithmetic,
                            const Reference& reference, size_t /*output*/) const {
  return reference.limit_of(reference, arithmetic, FormatOf(problem.out_dtype));
}

Diagnosis RowOperation::Diagnose(const Problem& problem, const Inputs& inputs, Answer& answer,
                                 const Tensor& observed, size_t output) const {
  using enum Diagnosis::Kind;
  const std::vector<Excuse> excuses = ExcusesFor(problem, observed);
  LimitCheck check;
  int64_t unjudged = 0;
  const auto passes = [&](const Excuse& excuse, SumLoss sums) {
    const Limit limit =
        LimitFor(problem, inputs, output, answer.reference(), excuse.rounding, sums);
    check = answer.Check(observed, limit);
    unjudged = std::ranges::count_if(*limit.margins, [](const Margin& margin) {
      return std::isinf(margin.below) || std::isinf(margin.above);
    });
    return check.violations == 0;
  };
  const auto conclude = [&](Diagnosis::Kind kind, const std::string& text) -> Diagnosis {
    if (unjudged == 0) return {kind, text, check.overflowed};
    return {
        kUnclear,
        fmt::format("not judged in {} of {} outputs, as a sum along their row can overflow f32{}",
                    unjudged, observed.layout().Elements(),
                    kind == kUnclear ? ". The rest is " + text : ""),
        check.overflowed};
  };

  std::string excess;  // Over the widest yardstick.
  for (const Excuse& excuse : excuses) {
    if (excuse.kind == kUnclear) continue;
    if (!passes(excuse, SumLoss::kOrdinary)) {
      excess = fmt::format("up to {:.3g} times what rounding ordinarily reaches on these inputs",
                           check.worst_ratio);
      continue;
    }
    const ScaleError scale =
        excuse.steps ? ScaleErrorOf(problem, inputs, answer.reference(), observed, *excuse.steps)
                     : ScaleError();
    if (std::abs(scale.share) <= scale.ordinary) return conclude(excuse.kind, excuse.text);
    excess = fmt::format(
        "too {} by {:.1e} across the rows, {:.3g} times what rounding ordinarily reaches on these "
        "inputs",
        scale.share > 0 ? "large" : "small", std::abs(scale.share),
        std::abs(scale.share) / scale.ordinary);
  }
  for (const Excuse& excuse : excuses) {
    if (!passes(excuse, SumLoss::kWorstCase)) continue;
    return conclude(kUnclear,
                    excuse.kind == kUnclear
                        ? excuse.text
                        : excess + ". Only worst-case rounding could explain that, or a fault");
  }
  return {kBug, BugText(check, observed.layout())};
}

// No sum is named, as --vary would make its terms cancel, and these are all positive.
std::optional<Anatomy> RowOperation::Dissect(const Problem& problem) const {
  Anatomy anatomy{.operands = {},
                  .output_batch_axis = 0,
                  .usual_largest_batch = kUsualMostRows,
                  .with_batch = [this, problem](int64_t rows) { return WithRows(problem, rows); }};
  for (const Part& input : inputs_)
    anatomy.operands.push_back({.batch = input.per_column ? Anatomy::kNoAxis : 0});
  return anatomy;
}

ProbePlaces::ProbePlaces(RowShape shape)
    : shape(shape),
      count(std::min(kMostProbes, DivideUp(shape.width, shape.rows))),
      columns(std::min(shape.width, count * shape.rows)) {}

int64_t ProbePlaces::ColumnOf(int64_t probe, int64_t row) const {
  const int64_t turn = (probe * shape.rows + row) % columns;
  return shape.width - 1 - turn * (shape.width - 1) / std::max<int64_t>(1, columns - 1);
}

}  // namespace drift
