#include "reference/error/declaration.h"

#include <fmt/format.h>

#include <charconv>
#include <map>
#include <sstream>

#include "reference/usage_error.h"

namespace drift {
namespace {

Format FormatNamed(const std::string& name) {
  for (const Format& format : {kF64, kF32, kShortF32, kTf32, kF16, kBf16}) {
    if (format.name == name) return format;
  }
  throw UsageError(fmt::format("'{}' is not f64, f32, f32_14bit, tf32, f16 or bf16", name));
}

int Count(const std::string& text) {
  constexpr int kMost = 1 << 20;
  int count = 0;
  const char* last = text.data() + text.size();
  if (std::from_chars(text.data(), last, count).ptr != last || count < 1 || count > kMost)
    throw UsageError(fmt::format("'{}' is not a count from 1 to {}", text, kMost));
  return count;
}

void Apply(const std::string& item, Arithmetic& arithmetic) {
  const size_t equals = item.find('=');
  const std::string key = item.substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : item.substr(equals + 1);
  const std::map<std::string, int*> counts{{"partial_count", &arithmetic.partial_count},
                                           {"pieces_per_product", &arithmetic.pieces_per_product},
                                           {"output_roundings", &arithmetic.output_roundings}};
  if (key == "input") {
    // A type that holds the inputs whole changes nothing.
    const Format format = FormatNamed(value);
    if (format.precision < arithmetic.input.precision) arithmetic.input = format;
  } else if (key == "accumulator") {
    arithmetic.accumulator = FormatNamed(value);
  } else if (key == "partial_sums") {
    arithmetic.partial_sums = FormatNamed(value);
  } else if (counts.contains(key)) {
    *counts.at(key) = Count(value);
  } else if (item == "truncates") {
    arithmetic.truncates = true;
  } else if (item == "flushes_subnormals") {
    arithmetic.flushes_subnormals = true;
  } else if (item == "transform=winograd" || item == "transform=fft") {
    arithmetic.transform = value == "fft" ? Transform::kFft : Transform::kWinograd;
  } else if (item != "plain") {
    throw UsageError(fmt::format(
        "'{}' is not one of plain, input=TYPE, accumulator=TYPE, partial_sums=TYPE, "
        "partial_count=N, output_roundings=N, pieces_per_product=N, truncates, flushes_subnormals, "
        "transform=winograd, transform=fft",
        item));
  }
}

}  // namespace

Arithmetic ReadDeclaration(const std::string& text, DType dtype) {
  Arithmetic arithmetic = PlainArithmetic(dtype);
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    std::erase(item, ' ');
    Apply(item, arithmetic);
  }
  return arithmetic;
}

}  // namespace drift
