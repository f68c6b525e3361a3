#include "reference/tensor/files/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "reference/numbers/convert.h"
#include "reference/printable.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

constexpr uint64_t kMaxHeaderBytes = 65535;

// What follows `key:` in the header's Python dictionary, or nothing.
std::string After(const std::string& header, const std::string& key) {
  size_t position = header.find("'" + key + "'");
  if (position == std::string::npos) position = header.find('"' + key + '"');
  if (position == std::string::npos) return "";
  position = header.find_first_not_of(": ", position + key.size() + 2);
  return position == std::string::npos ? "" : header.substr(position);
}

StoredArray ParseType(const std::string& descriptor) {
  if (descriptor.empty()) throw UsageError("the header has no descr");
  if (descriptor[0] == '[') throw UsageError("a structured array; save plain numbers");
  const std::string type = descriptor.substr(1, descriptor.find(descriptor[0], 1) - 1);
  if (type.starts_with("|O")) RefusePickle("an array of pickled objects");
  // ml_dtypes saves bfloat16 as V2, e4m3 as V1 and e5m2 as f1.
  constexpr std::array kKnown{"f1", "f2", "f4", "f8", "i1", "i2", "i4", "i8",
                              "u1", "u2", "u4", "u8", "b1", "V1", "V2"};
  if (type.size() != 3 || std::string_view("<>|=").find(type[0]) == std::string_view::npos ||
      std::find(kKnown.begin(), kKnown.end(), type.substr(1)) == kKnown.end()) {
    throw UsageError(fmt::format(
        "cannot read elements of type '{}'; convert them to float32 or float64 before saving",
        Printable(type, 16)));
  }
  using Kind = StoredArray::Kind;
  const int bytes = type[2] - '0';
  return {.kind = type[1] == 'f'   ? Kind::kFloat
                  : type[1] == 'i' ? Kind::kSigned
                  : type[1] == 'V' ? Kind::kUntyped
                                   : Kind::kUnsigned,
          .element_bytes = bytes,
          .float_type = bytes == 8   ? DType::kF64
                        : bytes == 4 ? DType::kF32
                        : bytes == 2 ? DType::kF16
                                     : DType::kE5m2,
          .big_endian = type[0] == '>'};
}

std::vector<int64_t> ParseShape(const std::string& tuple) {
  const size_t close = tuple.find(')');
  if (!tuple.starts_with('(') || close == std::string::npos)
    throw UsageError("the header has no shape");
  std::vector<int64_t> shape;
  // Python 2 wrote an L after long integers.
  for (size_t at = 1; (at = tuple.find_first_not_of(", L", at)) < close;) {
    const auto [end, error] = std::from_chars(&tuple[at], &tuple[close], shape.emplace_back());
    if (error != std::errc() || shape.back() < 0)
      throw UsageError("the header's shape is not a list of sizes");
    at = end - tuple.data();
  }
  return shape;
}

}  // namespace

StoredArray ReadNpyHeader(ByteSource& source) {
  const std::string start = source.Take(8);
  if (!start.starts_with(kNpyMagic)) throw UsageError("not a .npy array");
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) throw UsageError(fmt::format("unknown .npy version {}", version));
  const int width = version == 1 ? 2 : 4;
  const uint64_t header_bytes = LittleEndian(source.Take(width), 0, width);
  if (header_bytes > kMaxHeaderBytes) throw UsageError("the header is longer than 64 KiB");
  const std::string header = source.Take(static_cast<int64_t>(header_bytes));

  StoredArray array = ParseType(After(header, "descr"));
  array.shape = ParseShape(After(header, "shape"));
  const std::string order = After(header, "fortran_order");
  array.fortran_order = order.starts_with("True");
  if (!array.fortran_order && !order.starts_with("False"))
    throw UsageError("the header has no fortran_order");
  array.RequireBytes(source.remaining());
  return array;
}

void WriteNpy(const Tensor& tensor, std::ostream& file) {
  const DType dtype = SizeOf(tensor.dtype()) >= 4 ? tensor.dtype() : DType::kF32;
  std::string header = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': {}, }}",
                                   dtype == DType::kI32 ? 'i' : 'f', SizeOf(dtype),
                                   TupleText(tensor.layout().shape));
  // The format wants the data to start on a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');

  file << kNpyMagic << '\1' << '\0' << static_cast<char>(header.size() & 255)
       << static_cast<char>(header.size() >> 8) << header;
  std::vector<char> bytes(Tensor::kChunk * SizeOf(dtype));
  ForEachChunk(tensor, [&](int64_t, std::span<const double> values) {
    Encode(values, dtype, bytes.data(), 1);
    file.write(bytes.data(), static_cast<std::streamsize>(values.size() * SizeOf(dtype)));
  });
}

}  // namespace drift
