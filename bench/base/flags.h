#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "bench/base/flag_number.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace drift {

// The flags of the command line, to which each part of the program adds its own. Their targets are
// set by Parse.
class Flags {
 public:
  Flags(const std::string& description, const std::string& version, const std::string& footer);
  ~Flags();

  // The heading of those that follow. An empty one hides them.
  void Group(std::string heading) { group_ = std::move(heading); }

  void Text(const std::string& flag, std::string& target, const std::string& type,
            const std::string& help);
  void Choice(const std::string& flag, std::string& target, const std::vector<std::string>& choices,
              const std::string& help);
  // These two may be repeated. A list is also split at commas.
  void Repeated(const std::string& flag, std::vector<std::string>& target, const std::string& type,
                const std::string& help);
  void List(const std::string& flag, std::vector<std::string>& target, const std::string& help);

  template <typename T, typename Target>
  void Number(const std::string& flag, Target& target, T lowest, T highest,
              const std::string& help) {
    Call(
        flag,
        [=, &target](const std::string& text) {
          target = ParseNumber(flag, text, lowest, highest);
        },
        std::is_integral_v<T> ? "N" : "X", help);
  }

  template <typename Target>
  void Switch(const std::string& flag, Target& target, const std::string& help) {
    Count(
        flag, [&target](int64_t count) { target = count > 0; }, help);
  }

  // The value that the flag has when it is given without one.
  void Imply(const std::string& flag, const std::string& value) { implied_[flag] = value; }

  bool Has(const std::string& flag) const;

  // Google Benchmark takes each of its flags from the environment too: BENCHMARK_FILTER for
  // --benchmark_filter. These are the flags that are set so, to go before the real arguments.
  std::vector<std::string> FromEnvironment() const;

  // Throws a UsageError. Returns false after printing what --help or --version asked for.
  bool Parse(const std::vector<std::string>& arguments);

  // Whether it was given, and not as a switch that is off.
  bool Given(const std::string& flag) const;

 private:
  void Call(const std::string& flag, const std::function<void(const std::string&)>& take,
            const std::string& type, const std::string& help);
  void Count(const std::string& flag, const std::function<void(int64_t)>& take,
             const std::string& help);
  void RefuseSecondValues() const;

  std::unique_ptr<CLI::App> app_;
  std::map<std::string, std::string> implied_;
  std::string group_ = "Options";
};

}  // namespace drift
