// ONEDNN_VERBOSE=1, from MKL-DNN 1.0 on. After a varying prefix, a line has:
//   exec, [engine,] kind, implementation, propagation, tensors, [attributes, ...] sizes, time
#include <climits>
#include <utility>

#include "bench/import/logs/formats.h"

namespace drift {
namespace {

// src_f32::blocked:ab:f0, or src:f32:a:blocked:ab:STRIDES:f0.
struct Memory {
  std::string_view type, tag, strides;

  bool exists() const { return !type.empty() && type != "undef"; }
};

Memory MemoryNamed(std::string_view tensors, std::string_view name) {
  const std::string_view rest = TextBefore(TextAfter(tensors, name), ' ');
  if (rest.empty()) return {};
  const Words parts = SplitAt(rest.substr(1), ':');
  return {parts[0], WordAt(parts, 3), Contains(WordAt(parts, 4), "x") ? parts[4] : ""};
}

struct Primitive {
  std::string_view kind, propagation, attributes, sizes;
  Memory source, weights, bias, destination;
};

// The number after `key` in a text such as g2mb8_ic16oc32_ih32oh16.
std::string_view Dimension(std::string_view sizes, std::string_view key) {
  for (size_t at = 0; at < sizes.size();) {
    const size_t start = at;
    while (at < sizes.size() && sizes[at] >= 'a') ++at;
    const size_t digits = at;
    while (at < sizes.size() && (IsDigit(sizes[at]) || sizes[at] == '-')) ++at;
    if (sizes.substr(start, digits - start) == key) return sizes.substr(digits, at - digits);
    if (at == start) ++at;
  }
  return "";
}

// The size, or `absent` if that is given and the key is not.
int64_t SizeIn(const Primitive& primitive, const std::string& key, Call& call,
               std::optional<int64_t> absent = std::nullopt) {
  const std::string_view text = Dimension(primitive.sizes, key);
  return text.empty() && absent ? *absent : call.Size(text, key);
}

Conv::Pass PassOf(const Primitive& primitive, Call& call) {
  const auto set = [&](const Memory& a, const Memory& b, const Memory& output, Conv::Pass pass) {
    call.SetTypes(a.type, b.type, output.type);
    return pass;
  };
  const auto& [x, w, y] = std::tie(primitive.source, primitive.weights, primitive.destination);
  if (primitive.propagation == "backward_data") return set(y, w, x, Conv::Pass::kDataGradient);
  if (primitive.propagation == "backward_weights") return set(x, y, w, Conv::Pass::kWeightGradient);
  if (!primitive.propagation.starts_with("forward")) call.Skip("its pass is not understood");
  return set(x, w, y, Conv::Pass::kForward);
}

// A deconvolution is a convolution with its input and output exchanged.
void ReadConvolution(const Primitive& primitive, Call& call) {
  const bool reversed = primitive.kind == "deconvolution";
  const std::string in = reversed ? "o" : "i";
  const std::string out = reversed ? "i" : "o";
  const auto size = [&](const std::string& key) { return SizeIn(primitive, key, call); };
  const auto axis = [&](const std::string& side) {
    const Conv::Axis read{size(in + side), size("k" + side), size("p" + side), size("s" + side),
                          size("d" + side) + 1};
    call.RequireOutput(read, size(out + side));
    return read;
  };
  const auto has = [&](const char* key) { return !Dimension(primitive.sizes, key).empty(); };
  const int dimensions = has("id") ? 3 : has("ih") ? 2 : 1;
  Conv::Pass pass = PassOf(primitive, call);
  if (reversed && pass != Conv::Pass::kWeightGradient)
    pass = pass == Conv::Pass::kForward ? Conv::Pass::kDataGradient : Conv::Pass::kForward;
  const std::string_view tag = primitive.source.tag;
  call.problem.op = Conv{pass,
                         size("mb"),
                         size(in + "c"),
                         size(out + "c"),
                         SizeIn(primitive, "g", call, 1),
                         dimensions > 1 ? axis("h") : Conv::Axis(),
                         axis("w"),
                         tag == "acb" || tag == "acdb" || tag == "acdeb",
                         dimensions,
                         dimensions > 2 ? axis("d") : Conv::Axis()};
  if (primitive.bias.exists()) call.notes.push_back(kConvBiasLeftOut);
  if (Contains(primitive.attributes, "post")) call.notes.push_back(kFusedLeftOut);
}

// Weights are [out, in] unless their tag says otherwise.
void ReadInnerProduct(const Primitive& primitive, Call& call) {
  const int64_t batch = SizeIn(primitive, "mb", call);
  const int64_t outputs = SizeIn(primitive, "oc", call);
  int64_t inputs = SizeIn(primitive, "ic", call);
  for (const char* side : {"id", "ih", "iw"})
    inputs = std::min<int64_t>(inputs * SizeIn(primitive, side, call, 1), int64_t{INT_MAX} + 1);
  const Call::Matrix x{batch, inputs, 0, true};
  const Call::Matrix w{outputs, inputs, 0, !primitive.weights.tag.starts_with('b')};
  const Call::Matrix y{batch, outputs, 0, true};
  const Conv::Pass pass = PassOf(primitive, call);
  if (pass == Conv::Pass::kDataGradient) call.SetProduct(y, w, x);
  if (pass == Conv::Pass::kWeightGradient) call.SetProduct(y.Transposed(), x, w);
  if (pass == Conv::Pass::kForward)
    call.SetProduct(x, w.Transposed(), y).bias = primitive.bias.exists();
  if (Contains(primitive.attributes, "post")) call.notes.push_back(kFusedLeftOut);
}

// In a plain tag, such as acb, the axes go from the outermost to the innermost.
Call::Matrix MatrixOf(const Memory& memory, int64_t rows, int64_t columns, Call& call) {
  const std::string_view tag = memory.tag;
  const bool blocked = std::ranges::any_of(tag, IsDigit);
  if (blocked) call.notes.push_back("a matrix in oneDNN's own blocked layout is row-major here");
  const bool row_major =
      blocked || tag.size() < 2 || tag.back() != static_cast<char>('a' + tag.size() - 2);
  if (memory.strides.empty()) return {rows, columns, 0, row_major};
  const Words strides = SplitAt(memory.strides, 'x');
  return {rows, columns, call.Size(strides.end()[row_major ? -2 : -1], "a stride"), row_major};
}

struct MatmulSizes {
  int64_t m, n, k, source_batch = 1, weights_batch = 1, batch = 1;
};

// 6x64x128:6x128x48, or in early versions b6m64n48k128.
MatmulSizes ReadMatmulSizes(const Primitive& primitive, Call& call) {
  if (!Contains(primitive.sizes, ":")) {
    const int64_t batch = SizeIn(primitive, "b", call, 1);
    return {SizeIn(primitive, "m", call),
            SizeIn(primitive, "n", call),
            SizeIn(primitive, "k", call),
            batch,
            batch,
            batch};
  }
  const Words both = SplitAt(primitive.sizes, ':');
  const Words a = SplitAt(both[0], 'x');
  const Words b = SplitAt(both[1], 'x');
  if (a.size() < 2 || a.size() != b.size() || a.back() != b.end()[-2]) {
    call.Skip("the sizes of its matrices do not agree");
    return {1, 1, 1};
  }
  const auto size = [&](std::string_view text) {
    return call.Size(text.empty() ? "*" : text, "a size");
  };
  MatmulSizes sizes{size(a.end()[-2]), size(b.back()), size(a.back())};
  const auto grow = [](int64_t& product, int64_t factor) {
    product = std::min<int64_t>(product * factor, int64_t{INT_MAX} + 1);
  };
  for (size_t axis = 0; axis + 2 < a.size(); ++axis) {
    grow(sizes.source_batch, size(a[axis]));
    grow(sizes.weights_batch, size(b[axis]));
    grow(sizes.batch, std::max(size(a[axis]), size(b[axis])));
  }
  return sizes;
}

void ReadMatmul(const Primitive& primitive, Call& call) {
  MatmulSizes sizes = ReadMatmulSizes(primitive, call);
  call.SetTypes(primitive.source.type, primitive.weights.type, primitive.destination.type);
  // Every token of every sequence meets the same weights.
  if (sizes.weights_batch == 1 && std::ranges::is_sorted(primitive.source.tag)) {
    sizes.m *= std::exchange(sizes.batch, 1);
  } else if (sizes.source_batch != sizes.weights_batch) {
    call.notes.push_back(kBatchRestacked);
  }
  Call::Matrix a = MatrixOf(primitive.source, sizes.m, sizes.k, call);
  Call::Matrix b = MatrixOf(primitive.weights, sizes.k, sizes.n, call);
  const Call::Matrix c = MatrixOf(primitive.destination, sizes.m, sizes.n, call);
  const auto attribute = [&](const char* key) {
    return TextBefore(TextBefore(TextAfter(primitive.attributes, key), ','), ' ');
  };
  if (!attribute("lda:").empty()) a.leading = call.Size(attribute("lda:"), "lda");
  if (!attribute("ldb:").empty()) b.leading = call.Size(attribute("ldb:"), "ldb");
  Gemm& gemm = call.SetProduct(a, b, c);
  gemm.batch = sizes.batch;
  gemm.bias = primitive.bias.exists();
  if (gemm.bias && !c.row_major) call.Skip("its bias has a value per row of the output");

  const std::string_view steps = attribute("post-ops:");
  if (steps.starts_with("sum")) {
    gemm.beta = 1;
    call.SetScalar(gemm.beta, WordAt(SplitAt(TextBefore(steps, '+'), ':'), 1));
  }
  if (Contains(steps, "+") || Contains(primitive.attributes, "scale") ||
      (Contains(primitive.attributes, "post") && !steps.starts_with("sum"))) {
    call.notes.push_back(kFusedLeftOut);
  }
}

}  // namespace

bool ReadOnednnLine(std::string_view line, Call& call) {
  const Words fields = SplitAt(line, ',');
  const auto start = fields.begin() + std::min<ptrdiff_t>(4, std::ssize(fields));
  if (std::find(fields.begin(), start, "info") != start) return false;
  const auto exec = std::find(fields.begin(), start, "exec");
  size_t at = exec - fields.begin() + 1;
  const std::string_view engine = WordAt(fields, at).substr(0, 3);
  if (engine == "cpu" || engine == "gpu") ++at;
  const std::string_view kind = WordAt(fields, at);
  const auto read = kind == "matmul" || kind == "gemm_api"             ? ReadMatmul
                    : kind == "inner_product"                          ? ReadInnerProduct
                    : kind == "convolution" || kind == "deconvolution" ? ReadConvolution
                                                                       : nullptr;
  if (exec == start || read == nullptr) call.Skip(Call::kOtherCall);
  if (fields.size() < at + 7 || !IsDigit(fields.back().empty() ? '\0' : fields.back()[0]))
    call.Skip("incomplete: the line is cut short");
  if (!call.why_skipped.empty()) return true;

  const std::string_view tensors = fields[at + 3];
  const std::string_view sizes = fields.end()[-2];
  const Primitive primitive{kind,
                            fields[at + 2],
                            {fields[at + 4].data(), sizes.data()},
                            sizes,
                            MemoryNamed(tensors, "src"),
                            MemoryNamed(tensors, "wei"),
                            MemoryNamed(tensors, "bia"),
                            MemoryNamed(tensors, "dst")};
  read(primitive, call);

  // As the onednn back end names it. Its rows are on the CPU, and in strict math mode.
  std::string name = NamePart(fields[at + 1].empty() ? kind : fields[at + 1]);
  for (size_t word = 0; read == ReadConvolution && (word = name.find("gemm")) != std::string::npos;)
    name.replace(word, 4, "GEMM");
  const auto attribute = [&](const char* key) {
    const std::string_view rest = TextAfter(primitive.attributes, key);
    return rest.empty() ? "strict" : rest.substr(0, rest.find_first_of(":, "));
  };
  const std::string_view mode = attribute("fpmath:");
  call.use.compute = mode == "strict" ? "default"
                     : mode == "tf32" ? "tf32"
                     : mode == "bf16" ? "fast_bf16"
                     : mode == "f16"  ? "fast_f16"
                                      : "";
  if (call.use.compute.empty() || attribute("acc-mode:") != "strict") {
    call.SetUnknownUse("onednn", kUseNotUnderstood);
    return true;
  }
  call.use.variant = (engine == "gpu" ? "onednn/gpu/" : "onednn/") + name;
  if (call.use.compute != "default") call.use.variant += "/fpmath:" + call.use.compute;
  return true;
}

}  // namespace drift
