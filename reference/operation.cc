#include "reference/operation.h"

#include <fmt/format.h>

#include "reference/error/diagnosis.h"
#include "reference/tensor/digest.h"
#include "reference/tensor/files/tensor_file.h"

namespace drift {
namespace {

std::vector<Tensor> Allocate(const std::vector<Operand>& operands) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Operand& operand : operands) tensors.emplace_back(operand.dtype, operand.layout);
  return tensors;
}

double Bytes(const std::vector<Operand>& operands) {
  double bytes = 0;
  for (const Operand& operand : operands)
    bytes += operand.layout.Extent() * static_cast<double>(SizeOf(operand.dtype));
  return bytes;
}

}  // namespace

LoadedInputs Operation::Load(const Problem& problem, const TensorFiles& files) const {
  const std::vector<Operand> operands = Operands(problem);
  const bool from_files = problem.input == InputKind::kFile;
  LoadedInputs inputs{from_files ? Allocate(operands) : GenerateInputs(problem), ""};
  for (size_t i = 0; from_files && i < operands.size(); ++i) {
    const std::string& operand = operands[i].name;
    inputs.rounded[operand] = OperandFile(files, operand, i).ReadInto(inputs.tensors[i]);
  }
  inputs.digest = InputDigest(inputs.tensors);
  return inputs;
}

double Operation::ReferenceBytes(const Problem& problem) const {
  const double outputs = OutputBytes(problem) / static_cast<double>(SizeOf(problem.out_dtype));
  return 24 * std::min(outputs, Reference::kMaxOutputs);
}

Diagnosis Operation::Diagnose(const Problem& problem, const Inputs& /*inputs*/, Answer& answer,
                              const Tensor& observed, size_t output) const {
  const auto check = [&](const Arithmetic& arithmetic) {
    return answer.Check(observed, LimitOf(problem, arithmetic, answer.reference(), output));
  };
  Arithmetic arithmetic = PlainArithmetic(problem.dtype);
  if (const LimitCheck usual = check(arithmetic); usual.violations == 0) {
    return {Diagnosis::Kind::kRounding,
            fmt::format("ordinary rounding, as from arithmetic in {}", arithmetic.accumulator.name),
            usual.overflowed};
  }
  arithmetic.accumulator = arithmetic.input;
  const LimitCheck narrow = check(arithmetic);
  if (narrow.violations == 0) {
    return {Diagnosis::Kind::kUnclear,
            fmt::format(
                "beyond ordinary rounding. Arithmetic in {} could do that, and so could a fault",
                arithmetic.input.name),
            narrow.overflowed};
  }
  return {Diagnosis::Kind::kBug, BugText(narrow, observed.layout())};
}

Limit SumOfProductsOperation::LimitOf(const Problem& problem, const Arithmetic& arithmetic,
                                      const Reference& reference, size_t /*output*/) const {
  return DeriveLimit(arithmetic, FormatOf(problem.dtype), FormatOf(problem.out_dtype), reference);
}

Diagnosis SumOfProductsOperation::Diagnose(const Problem& problem, const Inputs& inputs,
                                           Answer& answer, const Tensor& observed,
                                           size_t /*output*/) const {
  return DiagnoseSums(problem, inputs, answer, observed);
}

const Operation& OperationOf(const Problem& problem) {
  return std::visit([](const auto& op) -> const Operation& { return OperationFor(op); },
                    problem.op);
}

std::vector<const Operation*> AllOperations() {
  std::vector<const Operation*> operations;
  const auto add = [&]<typename Op>(const Op& op) {
    if constexpr (requires { Op::Kinds(); }) {
      for (const Op& kind : Op::Kinds()) operations.push_back(&OperationFor(kind));
    } else {
      operations.push_back(&OperationFor(op));
    }
  };
  [&]<typename... Ops>(const std::variant<Ops...>&) { (add(Ops()), ...); }(Problem::Op());
  return operations;
}

std::vector<const Operation*> OperationsNamed(std::string_view name) {
  std::vector<const Operation*> family;
  for (const Operation* operation : AllOperations()) {
    if (operation->name() == name) return {operation};
    if (operation->family() == name) family.push_back(operation);
  }
  return family;
}

std::string NameOf(const Problem& problem) {
  const Operation& operation = OperationOf(problem);
  std::string types(NameOf(problem.dtype));
  if (problem.out_dtype != DefaultOutput(problem.dtype)) {
    types += fmt::format("_to_{}", NameOf(problem.out_dtype));
  }
  return fmt::format("{}/{}/{}/{}", operation.name(), types, operation.ShapeName(problem),
                     NameOf(problem.input));
}

Inputs AllocateInputs(const Problem& problem) {
  return Allocate(OperationOf(problem).Operands(problem));
}
Outputs AllocateOutputs(const Problem& problem) {
  return Allocate(OperationOf(problem).Results(problem));
}

Inputs GenerateInputs(const Problem& problem) {
  const Operation& operation = OperationOf(problem);
  const std::vector<Operand> operands = operation.Operands(problem);
  Inputs inputs = AllocateInputs(problem);
  for (size_t i = 0; i < operands.size(); ++i)
    operation.Generate(problem, operands[i].name, inputs[i]);
  return inputs;
}

std::string InputDigest(const Inputs& inputs) {
  std::vector<const Tensor*> tensors;
  for (const Tensor& tensor : inputs) tensors.push_back(&tensor);
  return Digest(tensors);
}

double InputBytes(const Problem& problem) { return Bytes(OperationOf(problem).Operands(problem)); }
double OutputBytes(const Problem& problem) { return Bytes(OperationOf(problem).Results(problem)); }

void AddChecks(std::vector<SuiteEntry>& entries, const std::string& purpose,
               const std::vector<std::string>& shapes, DType dtype,
               std::optional<DType> out_dtype) {
  const InputKind input = purpose == "exact inputs" ? InputKind::kIntegers : InputKind::kNormal;
  for (const std::string& shape : shapes)
    entries.push_back({shape, dtype, input, out_dtype, purpose});
}

}  // namespace drift
