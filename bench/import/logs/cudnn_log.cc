// CUDNN_LOGLEVEL_DBG=3, or CUDNN_LOGINFO_DBG=1 before cuDNN 9: the legacy API and the graph API.
#include <array>
#include <numeric>

#include "bench/import/logs/formats.h"
#include "bench/import/type_names.h"
#include "kernels/cudnn/graph/knob_names.h"
#include "reference/ops/conv/conv_name.h"

namespace drift {
namespace {

// Without the number that follows a name: CUDNN_DATA_HALF (2).
std::string_view Enumerator(std::string_view value) { return TextBefore(value, ' '); }

class ConvRecord {
 public:
  // Of a graph, only the first convolution's fields count.
  ConvRecord(const ApiRecord& record, Call& call) : call_(call) {
    bool inside = record.function != "cudnnBackendExecute";
    if (inside) kind_ = record.function;
    for (const ApiRecord::Field& field : record.fields) {
      // By its type, since its key is `operation` in 9.19 and one for each kind up to 9.10.
      if (field.value.starts_with("CUDNN_BACKEND_OPERATION_")) {
        inside = kind_.empty() && Contains(field.value, "OPERATION_CONVOLUTION");
        if (inside) kind_ = field.value;
        ++operations_;
      }
      if (inside) fields_.push_back(&field);
    }
  }

  // Returns whether there is a convolution.
  bool Read() {
    if (kind_.empty()) return false;
    using Pass = Conv::Pass;
    const Pass pass = Contains(kind_, "Data") || Contains(kind_, "DATA") ? Pass::kDataGradient
                      : Contains(kind_, "Filter") || Contains(kind_, "FILTER")
                          ? Pass::kWeightGradient
                          : Pass::kForward;
    const std::array tensors{pass == Pass::kDataGradient ? "dxDesc" : "xDesc",
                             pass == Pass::kWeightGradient ? "dwDesc" : "wDesc",
                             pass == Pass::kForward ? "yDesc" : "dyDesc"};
    const Conv& conv = call_.problem.op.emplace<Conv>(Sizes(pass, tensors));
    const auto type = [&](Conv::Part part) {
      const char* tensor = tensors[static_cast<size_t>(part)];
      return Enumerator(Value(tensor, Value(tensor, "type").empty() ? "dataType" : "type"));
    };
    call_.SetTypes(type(conv.Inputs()[0]), type(conv.Inputs()[1]), type(conv.Output()));
    const std::string_view mode = Enumerator(Value("convDesc", "mode"));
    if (mode == "CUDNN_CONVOLUTION") {
      call_.notes.push_back("a flipped filter (CUDNN_CONVOLUTION) runs as a cross-correlation");
    } else if (mode != "CUDNN_CROSS_CORRELATION") {
      call_.Skip("its convolution mode is not understood");
    }
    const auto differs = [&](const char* key, double usual) {
      return NumberIn<double>(Value("", key)).value_or(usual) != usual;
    };
    if (operations_ > 1 || Contains(kind_, "BiasActivation") || differs("alpha", 1) ||
        differs("beta", 0)) {
      call_.notes.push_back(kFusedLeftOut);
    }
    return true;
  }

  int operations() const { return operations_; }

  // An empty section stands for any.
  std::string_view Value(std::string_view section, std::string_view key) const {
    for (const ApiRecord::Field* field : fields_) {
      if (field->key == key && (section.empty() || field->section == section)) return field->value;
    }
    return "";
  }

 private:
  using Numbers = std::vector<int64_t>;

  Words WordsOf(const char* section, const char* key) const {
    return SplitAt(TextBetween(Value(section, key), "[", ']'), ',');
  }

  Numbers List(const char* section, const char* key, size_t count) {
    const Words words = WordsOf(section, key);
    if (words.size() > count) call_.Skip("the sizes of its tensors do not agree");
    Numbers numbers(count);
    for (size_t i = 0; i < count; ++i)
      numbers[i] = call_.Size(Trimmed(WordAt(words, i)), std::string(section) + "'s " + key);
    return numbers;
  }

  bool IsPacked(const char* tensor, const Numbers& sizes, bool channels_last) const {
    const Words strides = WordsOf(tensor, "strideA");
    std::vector<size_t> innermost_first(sizes.size());
    std::iota(innermost_first.rbegin(), innermost_first.rend(), 0);
    if (channels_last)
      std::rotate(innermost_first.begin(), innermost_first.end() - 2, innermost_first.end() - 1);
    double expected = 1;
    for (const size_t axis : innermost_first) {
      if (sizes[axis] > 1 && NumberIn<double>(Trimmed(WordAt(strides, axis))) != expected)
        return false;
      expected *= static_cast<double>(sizes[axis]);
    }
    return true;
  }

  Conv Sizes(Conv::Pass pass, const std::array<const char*, 3>& tensors) {
    const bool is_graph = operations_ > 0;
    const size_t logged = WordsOf(tensors[0], "dimA").size();
    if (logged > 5) call_.Skip("a convolution in more than three dimensions");
    const size_t rank = std::clamp<size_t>(logged, 3, 5);
    const Numbers x = List(tensors[0], "dimA", rank);
    const Numbers w = List(tensors[1], "dimA", rank);
    const Numbers pad = List("convDesc", is_graph ? "lowerPadA" : "padA", rank - 2);
    const Numbers stride = List("convDesc", "strideA", rank - 2);
    const Numbers dilation = List("convDesc", "dilationA", rank - 2);
    const Numbers y = List(tensors[2], "dimA", rank);
    if (is_graph && pad != List("convDesc", "upperPadA", rank - 2))
      call_.Skip("its padding differs from one side to the other");
    if (w[1] == 0 || x[1] % w[1] != 0 || y[0] != x[0] || y[1] != w[0])
      call_.Skip("the sizes of its tensors do not agree");
    // One channel, or one pixel, lies the same either way. The other tensor may tell.
    const auto channels_last = [&](const char* tensor, const Numbers& sizes) {
      return sizes[1] > 1 && *std::max_element(sizes.begin() + 2, sizes.end()) > 1 &&
             Trimmed(WordAt(WordsOf(tensor, "strideA"), 1)) == "1";
    };
    Conv conv{.pass = pass,
              .n = x[0],
              .c = x[1],
              .k = w[0],
              .groups = x[1] / std::max<int64_t>(w[1], 1),
              .nhwc = channels_last(tensors[0], x) || channels_last(tensors[2], y),
              .dimensions = static_cast<int>(rank - 2)};
    if (!IsPacked(tensors[0], x, conv.nhwc) || !IsPacked(tensors[2], y, conv.nhwc))
      call_.notes.push_back(
          "a tensor with gaps, or in another layout than the other, is packed here");
    for (size_t i = 0; const AxisNames& names : NamesOfAxes(conv)) {
      conv.*names.axis = {x[2 + i], w[2 + i], pad[i], stride[i], dilation[i]};
      call_.RequireOutput(conv.*names.axis, y[2 + i++]);
    }
    return conv;
  }

  Call& call_;
  std::string_view kind_;  // The function, or the type of a graph's operation.
  int operations_ = 0;
  std::vector<const ApiRecord::Field*> fields_;
};

// Either name is empty if the record does not give it in known words.
std::string LegacyName(const ConvRecord& conv) {
  const std::string_view algorithm = TextAfter(Enumerator(conv.Value("", "algo")), "_ALGO_");
  const std::string_view logged = Enumerator(conv.Value("convDesc", "mathType"));
  const std::string math = logged == "CUDNN_DEFAULT_MATH"                      ? "default"
                           : logged == "CUDNN_FMA_MATH"                        ? "fma"
                           : logged == "CUDNN_TENSOR_OP_MATH"                  ? "tensor_op"
                           : logged == "CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION" ? "allow_conversion"
                                                                               : "";
  if (algorithm.empty() || math.empty()) return "";
  return std::string("cudnn/legacy/") + (IsDigit(algorithm[0]) ? "ALGO_" : "") +
         NamePart(algorithm) + "/math:" + math;
}

// The back end knows which knob splits K, and so spells the name in its own way.
std::string EngineName(const ApiRecord& record) {
  if (record.Value("engine_id").empty()) return "";
  std::string name = "cudnn/engine:" + NamePart(record.Value("engine_id"));
  for (const ApiRecord::Field& field : record.fields) {
    const std::string_view knob = TextAfter(field.key, "CUDNN_KNOB_TYPE_");
    if (knob.empty() || field.value.starts_with('-') || name.size() > 400) continue;
    const auto known = std::ranges::find(kKnobs, knob, &KnobNames::in_cudnn);
    name += "/" + (known == kKnobs.end() ? LowerCase(NamePart(knob)) : known->ours) + ":" +
            NamePart(field.value);
  }
  return name;
}

}  // namespace

bool IsCudnnExecution(std::string_view function) {
  return function == "cudnnBackendExecute" || function == "cudnnConvolutionForward" ||
         function == "cudnnConvolutionBackwardData" ||
         function == "cudnnConvolutionBackwardFilter" ||
         function == "cudnnConvolutionBiasActivationForward";
}

void ReadCudnnRecord(const ApiRecord& record, Call& call) {
  ConvRecord conv(record, call);
  if (!conv.Read()) {
    return call.Skip(conv.operations() > 0 ? "a cuDNN graph without a convolution"
                                           : "incomplete: it lacks the operations of its graph");
  }
  const bool is_graph = record.function == "cudnnBackendExecute";
  // The knobs and the notes come last.
  if (is_graph && record.footer.empty() && record.Value("variantPack").empty())
    return call.SetUnknownUse("cudnn", kCutBeforeUse);
  call.use.variant = is_graph ? EngineName(record) : LegacyName(conv);
  const std::optional<DType> accumulator =
      DTypeSpelled(Enumerator(conv.Value("convDesc", is_graph ? "computeType" : "dataType")));
  if (call.use.variant.empty() || !accumulator)
    return call.SetUnknownUse("cudnn", kUseNotUnderstood);
  call.use.compute = "default";
  if (is_graph && call.problem.dtype == DType::kF32) {
    if (record.Value("CUDNN_NUMERICAL_NOTE_TENSOR_CORE") == "true") call.use.compute = "tf32";
    if (record.Value("CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS") == "true")
      call.use.compute = "fast_f16";
  }
  if (accumulator == DType::kF16) call.use.compute = "acc_f16";
  if (call.use.compute != "default") call.use.variant += "/" + call.use.compute;
}

}  // namespace drift
