#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "reference/anatomy.h"
#include "reference/error/arithmetic.h"
#include "reference/error/projection.h"
#include "reference/error/reference.h"
#include "reference/facts.h"
#include "reference/problem.h"
#include "reference/request.h"
#include "reference/tensor/tensor.h"

namespace drift {

class Answer;
struct Diagnosis;
struct Limit;

// An input or an output.
struct Operand {
  std::string name;
  DType dtype;
  Layout layout;
  // An input that is the first output's starting content, and is not handed over separately.
  bool starts_output = false;
};

// One tensor for each of Operation::Operands, or of Operation::Results.
using Inputs = std::vector<Tensor>;
using Outputs = std::vector<Tensor>;

struct LoadedInputs {
  Inputs tensors;
  std::string digest;
  std::map<std::string, int64_t> rounded = {};  // Per file: how many values its type changed.
};

// Inputs for which one output is known exactly.
struct Probe {
  Inputs inputs;
  Tensor expected;
};

// Probes that belong together. They are made on demand, as each is as large as the problem.
struct ProbeSeries {
  // The original's shape and layout, with any scalars replaced by small powers of two.
  Problem problem;
  int64_t count = 0;
  // The share of the terms of a sum that the series exercises.
  double coverage = 1;
  std::function<Probe(int64_t index)> make = nullptr;
  // Bounds on the probes' sums, where a variant may use a Transform and so cannot be exact.
  SumOfProducts sum = {};
  int precision = 0;  // Of exact probes: two series with the same are the same.
  size_t output = 0;  // The one that is known.
};

// The lists of problems that are the same on every machine.
enum class Suite {
  kDefault,
  kFingerprint,  // Zero-mean inputs, whose last bits show any change of order. It never changes.
  kSelftest,
  kVary,  // Each is run hundreds of times, so they are small.
};

struct SuiteEntry {
  std::string shape;
  DType dtype = DType::kF32;
  InputKind input = InputKind::kUniform;
  std::optional<DType> out_dtype = std::nullopt;
  std::string purpose = {};  // The self-test names its checks by this.
};

// Everything that depends on which operation a problem is. Code outside an operation's own folder
// and the back ends goes through this interface.
class Operation {
 public:
  virtual ~Operation() = default;

  virtual std::string_view name() const = 0;
  // A word in the names of related operations. No other family's variants contain it.
  virtual std::string_view family() const { return name(); }

  // Choosing problems.

  // How a shape is written, for --help.
  virtual std::string_view ShapeForm() const = 0;
  virtual bool HasType(DType dtype) const = 0;
  virtual bool HasInput(InputKind input) const { return input <= InputKind::kFile; }
  // What it reads from a request, its input files included.
  virtual std::vector<Flag> Flags() const = 0;
  // Whether a shape is meant for it, well formed or not.
  virtual bool Recognises(const std::string& shape) const = 0;
  // Throws a UsageError.
  virtual Problem::Op Read(const Request& request) const = 0;
  // Throws a UsageError that names what is impossible.
  virtual void Validate(const Problem& problem) const = 0;
  // The entries of related operations take turns.
  virtual std::vector<SuiteEntry> Entries(Suite suite) const = 0;

  // Describing one.

  // The shape part of the problem's name. Different problems have different names.
  virtual std::string ShapeName(const Problem& problem) const = 0;
  virtual Facts Describe(const Problem& problem) const = 0;
  virtual double Flops(const Problem& problem) const = 0;
  // Its speed is then also given in bytes of its inputs and outputs.
  virtual bool IsBoundByMemory() const { return false; }

  virtual std::vector<Operand> Operands(const Problem& problem) const = 0;
  virtual std::vector<Operand> Results(const Problem& problem) const = 0;
  Layout OutputLayout(const Problem& problem) const { return Results(problem).front().layout; }

  // Fills the operand's tensor from the problem's seed and input kind.
  virtual void Generate(const Problem& problem, const std::string& operand,
                        Tensor& tensor) const = 0;
  // Generates them, or reads the user's files. Throws a UsageError.
  virtual LoadedInputs Load(const Problem& problem, const TensorFiles& files) const;

  // What is right. `output` is a position among the results.

  // It may be a sample if all of it would take more than `max_flops`.
  virtual Reference ComputeReference(const Problem& problem, const Inputs& inputs, double max_flops,
                                     size_t output) const = 0;
  // The memory that the references and their limits take. Usually three numbers for each output.
  virtual double ReferenceBytes(const Problem& problem) const;
  // What a variant that declares `arithmetic` is held to.
  virtual Limit LimitOf(const Problem& problem, const Arithmetic& arithmetic,
                        const Reference& reference, size_t output) const = 0;
  // The L2 relative error that plain arithmetic stays below. A NaN where the answer is all zeros.
  virtual double OrdinaryError(const Problem& problem, const Inputs& inputs, size_t output,
                               const Reference& reference) const;
  // Judges an output whose arithmetic nobody has declared. Unless overridden, by the limits of sums
  // in f32 and of sums in the inputs' own type.
  virtual Diagnosis Diagnose(const Problem& problem, const Inputs& inputs, Answer& answer,
                             const Tensor& observed, size_t output) const;

  // What an element of the first output adds up: its products in their usual order, then any
  // further terms. Needed where a limit follows the partial sums, or the reference can be a sample.
  virtual std::vector<double> Terms(const Problem& /*problem*/, const Inputs& /*inputs*/,
                                    int64_t /*index*/) const {
    return {};
  }
  // Needed where the reference can be a sample.
  virtual Projection Project(const Problem& /*problem*/, const Inputs& /*inputs*/) const {
    throw std::logic_error("this operation has no projection");
  }

  // Integer inputs whose partial sums, in any order, fit `precision` bits, and whose results fit
  // the output type.
  virtual ProbeSeries ExactProbes(const Problem& problem, int /*precision*/) const {
    return {problem};
  }
  // Every output is a single product of 1 and 1 + 2^-t, for each t that fits `precision` bits and
  // with the factors both ways round. Without them, a row does not say how many bits it keeps.
  virtual ProbeSeries PrecisionProbes(const Problem& problem, int /*precision*/) const {
    return {problem};
  }

  // What --vary can change. Without it, the operation is not varied.
  virtual std::optional<Anatomy> Dissect(const Problem& /*problem*/) const { return std::nullopt; }
};

// An operation whose one output is sums of products.
class SumOfProductsOperation : public Operation {
 public:
  Limit LimitOf(const Problem& problem, const Arithmetic& arithmetic, const Reference& reference,
                size_t output) const override;
  Diagnosis Diagnose(const Problem& problem, const Inputs& inputs, Answer& answer,
                     const Tensor& observed, size_t output) const override;
};

const Operation& OperationOf(const Problem& problem);

// The first is the default.
std::vector<const Operation*> AllOperations();

// The operation of that name, or else those of that family. Empty if there is neither.
std::vector<const Operation*> OperationsNamed(std::string_view name);

// <op>/<dtype>/<shape>/<input>
std::string NameOf(const Problem& problem);

// The tensors, allocated but not filled.
Inputs AllocateInputs(const Problem& problem);
Outputs AllocateOutputs(const Problem& problem);

Inputs GenerateInputs(const Problem& problem);

std::string InputDigest(const Inputs& inputs);

// The bytes that the tensors take in memory.
double InputBytes(const Problem& problem);
double OutputBytes(const Problem& problem);

// Entries for the self-test: integers if the purpose is "exact inputs", and otherwise normal
// inputs.
void AddChecks(std::vector<SuiteEntry>& entries, const std::string& purpose,
               const std::vector<std::string>& shapes, DType dtype = DType::kF32,
               std::optional<DType> out_dtype = std::nullopt);

}  // namespace drift
