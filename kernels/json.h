#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "reference/facts.h"

namespace drift {

// Keeps keys in the order they were added. Infinities and NaNs are written as null.
using Json = nlohmann::ordered_json;

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json ToJson(const Facts& facts) {
  Json object = Json::object();
  for (const auto& fact : facts) {
    std::visit([&](const auto& value) { object[fact.first] = value; }, fact.second);
  }
  return object;
}

inline Facts ToFacts(const Json& object) {
  Facts facts;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    facts[key] = value.is_boolean()          ? Fact(value.get<bool>())
                 : value.is_number_integer() ? Fact(value.get<int64_t>())
                 : value.is_string()         ? Fact(value.get<std::string>())
                                             : Fact(value.is_null() ? NAN : value.get<double>());
  }
  return facts;
}

// Bytes that are not UTF-8, as a user's text may hold, become U+FFFD.
inline std::string JsonText(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace drift
