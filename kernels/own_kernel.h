#pragma once

#include <string>

#include "kernels/variant.h"

// What the harness knows of the rows that --kernel adds.
namespace drift {

inline constexpr const char* kOwnBackend = "kernel";

// Each kernel is a Backend of its own, whose Libraries() have its file's digest under this key.
inline std::string OwnLibrary(const std::string& variant) { return "kernel/" + variant; }

// Its arithmetic is plain until the checks have found out more.
inline bool HasMeasuredArithmetic(const Variant& variant) {
  const auto found = variant.settings.find("arithmetic");
  return found != variant.settings.end() && found->second == Fact(std::string("measured"));
}

// Whether it is told this fact of a problem. A user's function may have an epsilon built in.
inline bool Takes(const Variant& variant, const std::string& fact) {
  return !variant.settings.contains("parameters") ||
         ("," + Get<std::string>(variant.settings, "parameters") + ",").find("," + fact + ",") !=
             std::string::npos;
}

}  // namespace drift
