#include "reference/ops/attention/attention_request.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <climits>
#include <sstream>

#include "reference/ops/rows/row_shape.h"
#include "reference/tensor/files/tensor_file.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

// The reference covers every output.
constexpr double kMostInTensor = 0x1p27;
constexpr double kMostFlops = 1e13;

// By label, the text that follows it.
using ShapeParts = std::map<std::string, std::string>;

constexpr std::array<std::pair<const char*, int64_t Attention::*>, 6> kSizes{
    {{"b", &Attention::batch},
     {"h", &Attention::heads},
     {"hkv", &Attention::kv_heads},
     {"sq", &Attention::queries},
     {"sk", &Attention::keys},
     {"d", &Attention::width}}};

template <typename T>
bool ReadWhole(std::string_view text, T& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

bool ReadList(const std::string& text, std::vector<int64_t>& numbers) {
  std::istringstream items(text + "-");
  for (std::string item; std::getline(items, item, '-');) {
    if (!ReadWhole(item, numbers.emplace_back())) return false;
  }
  return true;
}

bool ReadPart(const std::string& label, const std::string& text, Attention& attention) {
  for (const auto& [name, size] : kSizes) {
    if (label == name) return ReadWhole(text, attention.*size);
  }
  if (label == "causal") return attention.causal = text.empty();
  if (label == "window") return ReadWhole(text, attention.window);
  if (label == "scale") return ReadWhole(text, attention.scale);
  if (label == "len") return ReadList(text, attention.lengths);
  return label == "qlen" && ReadList(text, attention.query_lengths);
}

ShapeParts ReadShape(std::string shape, Attention& attention) {
  std::ranges::transform(shape, shape.begin(), [](unsigned char c) { return std::tolower(c); });
  ShapeParts parts;
  std::istringstream stream(shape);
  for (std::string part; std::getline(stream, part, '_');) {
    const std::string label = part.substr(0, part.find_first_of("-.0123456789"));
    if (!parts.emplace(label, part.substr(label.size())).second)
      throw UsageError(fmt::format("shape '{}' gives {} twice", shape, label));
    if (ReadPart(label, parts[label], attention)) continue;
    throw UsageError(fmt::format(
        "shape '{}': cannot read '{}'; attention is written as in b2_h32_hkv8_sq512_sk512_d128, "
        "then if needed _causal, _window256, _scale0.1, _len512-100 and _qlen512-1",
        shape, part));
  }
  return parts;
}

// A file may lack the batch, or that and the heads.
void ReadFiles(const TensorFiles& files, ShapeParts& parts, Attention& attention) {
  for (size_t input = 0; const std::string& name : InputNamesOf(attention.gradient)) {
    if (!files.contains(name))
      throw UsageError(fmt::format("attention needs the tensor {0}: give --tensor={0}=FILE", name));
    const TensorFile file(files.at(name));
    std::vector<int64_t> held = file.shape();
    const bool of_keys = input == Attention::kK || input == Attention::kV;
    if (held.size() == 2 || held.size() == 3) held.insert(held.begin(), 4 - held.size(), 1);
    const std::array<size_t, 4> axes{0, of_keys ? 2U : 1U, of_keys ? 4U : 3U, 5};
    for (size_t axis = 0; held.size() == 4 && axis < 4; ++axis) {
      const auto& [label, size] = kSizes[axes[axis]];
      if (parts.emplace(label, "").second) attention.*size = held[axis];
    }
    const std::vector<int64_t> wanted = ShapeOfInput(attention, input++);
    if (held == wanted) continue;
    throw UsageError(fmt::format(
        "{}: {}, but must be (batch, head, position, width){}", name, file.Text(),
        held.size() == 4 ? fmt::format(" = ({})", fmt::join(wanted, ", ")) : std::string()));
  }
}

template <typename T>
void ReadFlag(const Request& request, const std::string& name, ShapeParts& parts, T& value) {
  const std::optional<T> given = request.Given<T>(name);
  if (!given) return;
  if (!parts.emplace(name, "").second && *given != value && !request.from_suite)
    throw UsageError(fmt::format("--{} contradicts the shape '{}'", name, request.shape));
  value = *given;
}

bool HasDefaultScale(const Attention& attention) {
  return static_cast<float>(attention.scale) == static_cast<float>(attention.DefaultScale());
}

void ValidateLengths(const char* label, const std::vector<int64_t>& lengths, int64_t batch,
                     const char* size_label, int64_t size) {
  if (!lengths.empty() && std::ssize(lengths) != batch) {
    throw UsageError(fmt::format("{} must give one length for each of the b = {} sequences, not {}",
                                 label, batch, lengths.size()));
  }
  for (const int64_t length : lengths) {
    if (length >= 1 && length <= size) continue;
    throw UsageError(fmt::format("{} holds {}, but a length must be from 1 to {} = {}", label,
                                 length, size_label, size));
  }
}

}  // namespace

std::vector<std::string> InputNamesOf(bool gradient) {
  if (gradient) return {"q", "k", "v", "dy"};
  return {"q", "k", "v"};
}

std::vector<int64_t> ShapeOfInput(const Attention& attention, size_t input) {
  if (input == Attention::kK || input == Attention::kV)
    return {attention.batch, attention.kv_heads, attention.keys, attention.width};
  return {attention.batch, attention.heads, attention.queries, attention.width};
}

std::string AttentionShapeName(const Attention& attention) {
  std::string name;
  for (const auto& [label, size] : kSizes) name += fmt::format("_{}{}", label, attention.*size);
  if (attention.causal) name += "_causal";
  if (attention.window > 0) name += fmt::format("_window{}", attention.window);
  if (!HasDefaultScale(attention))
    name += fmt::format("_scale{}", static_cast<float>(attention.scale));
  if (!attention.lengths.empty()) name += fmt::format("_len{}", fmt::join(attention.lengths, "-"));
  if (!attention.query_lengths.empty())
    name += fmt::format("_qlen{}", fmt::join(attention.query_lengths, "-"));
  std::erase(name, '+');  // It would upset filters.
  return name.substr(1);
}

bool LooksLikeAttention(const std::string& shape) {
  return std::ranges::any_of(
      std::array{"_sq", "_sk", "_causal", "_window", "_scale", "_len"},
      [text = "_" + shape](const char* label) { return text.find(label) != std::string::npos; });
}

double AttentionFlops(const Attention& attention) {
  const int64_t unlike = attention.IsRagged() ? attention.batch : 1;
  int64_t pairs = 0;
  for (int64_t sequence = 0; sequence < unlike; ++sequence) {
    for (int64_t query = 0; query < attention.queries; ++query)
      pairs += attention.KeysSeenBy(sequence, query).size();
  }
  const int64_t alike = attention.batch / unlike * attention.heads * attention.width;
  return (attention.gradient ? 14 : 4) * static_cast<double>(pairs) * static_cast<double>(alike);
}

Attention ReadAttentionRequest(bool gradient, const Request& request) {
  Attention attention{.gradient = gradient};
  ShapeParts parts = ReadShape(request.shape, attention);
  if (!request.files.empty()) ReadFiles(request.files, parts, attention);
  for (const char* label : {"sq", "sk", "d"}) {
    if (parts.contains(label)) continue;
    throw UsageError(
        fmt::format("the shape lacks {}; a whole one is {}", label, kAttentionShapeForm));
  }
  if (!parts.contains("hkv")) attention.kv_heads = attention.heads;
  ReadFlag(request, "causal", parts, attention.causal);
  ReadFlag(request, "window", parts, attention.window);
  ReadFlag(request, "scale", parts, attention.scale);
  if (parts.contains("window")) ValidateSize("window", attention.window);
  if (!parts.contains("scale")) attention.scale = 1;
  ValidateAttention(attention);
  // A name holds the scale as an f32, as kernels do.
  attention.scale = !parts.contains("scale") || HasDefaultScale(attention)
                        ? attention.DefaultScale()
                        : static_cast<float>(attention.scale);
  return attention;
}

void ValidateAttention(const Attention& attention) {
  for (const auto& [label, size] : kSizes) ValidateSize(label, attention.*size);
  if (attention.heads % attention.kv_heads != 0) {
    throw UsageError(fmt::format("h is {}, which hkv = {} key and value heads do not divide",
                                 attention.heads, attention.kv_heads));
  }
  if (!(attention.scale >= 1e-9 && attention.scale <= 1e9))
    throw UsageError(fmt::format("the scale is {}, but must be from 1e-9 to 1e9", attention.scale));
  ValidateLengths("len", attention.lengths, attention.batch, "sk", attention.keys);
  ValidateLengths("qlen", attention.query_lengths, attention.batch, "sq", attention.queries);
  for (const size_t input : {Attention::kQ, Attention::kK}) {
    const std::vector<int64_t> shape = ShapeOfInput(attention, input);
    double elements = 1;
    for (const int64_t size : shape) elements *= static_cast<double>(size);
    if (elements <= kMostInTensor) continue;
    throw UsageError(fmt::format(
        "{} would be {}, more than 2^27 elements, which is the limit for attention, as every "
        "output is checked; take fewer heads or sequences",
        InputNamesOf(false)[input], fmt::join(shape, " by ")));
  }
  if (const double flops = AttentionFlops(attention); flops > kMostFlops) {
    throw UsageError(fmt::format(
        "{} takes {:.3g} TFLOP a call, and the limit for attention is {:g}, as every output is "
        "checked in fp64; take fewer heads or queries",
        AttentionShapeName(attention), flops / 1e12, kMostFlops / 1e12));
  }
}

}  // namespace drift
