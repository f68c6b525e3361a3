#pragma once

#include <cmath>
#include <stdexcept>
#include <vector>

#include "kernels/json.h"

namespace drift {

// Writes fields to a JSON object, or reads them from one, so that one function states both. A type
// takes part by having a Map(Mapper&, Type&). Reading removes the keys that it knows.
class Mapper {
 public:
  Mapper(Json& object, bool reading) : object_(object), reading_(reading) {}

  bool reading() const { return reading_; }

  // An absent value is null.
  template <typename T>
  void operator()(const char* key, T& field) {
    if (!reading_) {
      object_[key] = blank_ ? Json() : Encode(field);
      return;
    }
    if (!blank_) Decode(std::move(object_.at(key)), field);
    object_.erase(key);
  }

  // The key is there only if `is_set`. Returns whether it is.
  template <typename T>
  bool If(bool is_set, const char* key, T& field) {
    if (reading_) is_set = object_.contains(key);
    if (is_set) (*this)(key, field);
    return is_set;
  }

  template <typename T>
  bool IfSet(const char* key, T& field) {
    return If(field != T(), key, field);
  }

  // The value is null unless `is_known`. Returns whether it is.
  template <typename T>
  bool Nullable(bool is_known, const char* key, T& field) {
    if (reading_) is_known = !object_.at(key).is_null();
    Blanking(!is_known, [&] { (*this)(key, field); });
    return is_known;
  }

  // The field is stored as the word at its position.
  template <typename T>
  void Word(const char* key, T& field, const std::vector<std::string_view>& words) {
    std::string word(words.at(static_cast<size_t>(field)));
    (*this)(key, word);
    const auto found = std::ranges::find(words, word);
    if (found == words.end()) throw std::invalid_argument(Json(word).dump() + " is not known");
    field = static_cast<T>(found - words.begin());
  }

  // It follows from other fields, so it is not read. An absent one is not written.
  template <typename T>
  void Derived(const char* key, const T& value, bool is_set = true) {
    if (reading_) object_.erase(key);
    if (!reading_ && is_set) object_[key] = blank_ ? Json() : Json(value);
  }

  // If `blank`, all the keys that `map` names are null.
  template <typename Function>
  void Blanking(bool blank, const Function& map) {
    const bool before = std::exchange(blank_, blank_ || blank);
    map();
    blank_ = before;
  }

  // The keys that `map` names lie in an object of their own.
  template <typename Function>
  void Object(const char* key, const Function& map) {
    Json object = Json::object();
    if (reading_) (*this)(key, object);
    Mapper inner(object, reading_);
    if (!blank_) map(inner);
    if (!reading_) (*this)(key, object);
  }

  template <typename T>
  static Json Encode(T field) {
    if constexpr (requires(Mapper mapper) { Map(mapper, field); }) {
      Json object = Json::object();
      Mapper mapper(object, false);
      Map(mapper, field);
      return object;
    } else if constexpr (requires { field.has_value(); }) {
      return field ? Encode(*field) : Json();
    } else if constexpr (std::is_same_v<T, Facts>) {
      return ToJson(field);
    } else if constexpr (kIsVector<T>) {
      Json list = Json::array();
      for (const auto& each : field) list.push_back(Encode(each));
      return list;
    } else {
      return Json(std::move(field));
    }
  }

  // Throws if the value is of another kind.
  template <typename T>
  static void Decode(Json value, T& field) {
    if constexpr (requires(Mapper mapper) { Map(mapper, field); }) {
      Mapper mapper(value, true);
      Map(mapper, field);
    } else if constexpr (requires { field.has_value(); }) {
      value.is_null() ? field.reset() : Decode(std::move(value), field.emplace());
    } else if constexpr (std::is_same_v<T, Facts>) {
      field = ToFacts(value);
    } else if constexpr (kIsVector<T>) {
      for (Json& each : value.get_ref<Json::array_t&>())
        Decode(std::move(each), field.emplace_back());
    } else if constexpr (std::is_same_v<T, double>) {
      field = value.is_null() ? NAN : value.get<double>();
    } else {
      field = value.get<T>();
    }
  }

 private:
  template <typename T>
  static constexpr bool kIsVector = requires {
    requires std::is_same_v<T, std::vector<typename T::value_type>>;
  };

  Json& object_;
  bool reading_;
  bool blank_ = false;
};

}  // namespace drift
