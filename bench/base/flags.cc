#include "bench/base/flags.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>

namespace drift {

Flags::Flags(const std::string& description, const std::string& version, const std::string& footer)
    : app_(std::make_unique<CLI::App>(description, "drift_bench")) {
  app_->option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app_->get_formatter()->column_width(44);
  app_->set_version_flag("--version", version);
  app_->footer(footer);
}

Flags::~Flags() = default;

void Flags::Text(const std::string& flag, std::string& target, const std::string& type,
                 const std::string& help) {
  app_->add_option(flag, target, help)->type_name(type)->group(group_);
}

void Flags::Choice(const std::string& flag, std::string& target,
                   const std::vector<std::string>& choices, const std::string& help) {
  Text(flag, target, fmt::format("{}", fmt::join(choices, "|")), help);
  app_->get_option(flag)->check(CLI::IsMember(choices).description(""));
}

void Flags::Repeated(const std::string& flag, std::vector<std::string>& target,
                     const std::string& type, const std::string& help) {
  app_->add_option(flag, target, help)
      ->type_name(type)
      ->group(group_)
      ->allow_extra_args(false)
      ->take_all();
}

void Flags::List(const std::string& flag, std::vector<std::string>& target,
                 const std::string& help) {
  Repeated(flag, target, "LIST", help);
  app_->get_option(flag)->delimiter(',');
}

void Flags::Call(const std::string& flag, const std::function<void(const std::string&)>& take,
                 const std::string& type, const std::string& help) {
  app_->add_option_function<std::string>(flag, take, help)->type_name(type)->group(group_);
}

void Flags::Count(const std::string& flag, const std::function<void(int64_t)>& take,
                  const std::string& help) {
  app_->add_flag_function(flag, take, help)->take_last()->group(group_);
}

bool Flags::Has(const std::string& flag) const {
  return app_->get_option_no_throw(flag) != nullptr;
}

std::vector<std::string> Flags::FromEnvironment() const {
  std::vector<std::string> flags;
  for (const CLI::Option* option : app_->get_options()) {
    std::string variable = option->get_single_name();
    std::ranges::transform(variable, variable.begin(),
                           [](unsigned char c) { return std::toupper(c); });
    const char* value =
        variable.starts_with("BENCHMARK_") ? std::getenv(variable.c_str()) : nullptr;
    if (value != nullptr) flags.push_back(fmt::format("--{}={}", option->get_single_name(), value));
  }
  return flags;
}

bool Flags::Parse(const std::vector<std::string>& arguments) {
  std::vector<std::string> reversed;
  for (const std::string& argument : arguments) {
    // CLI11 would take the next argument as the value of "--flag=".
    const bool empty_value =
        argument.starts_with("--") && argument.find('=') == argument.size() - 1;
    if (empty_value && !argument.starts_with("--benchmark_"))
      throw UsageError(argument + " needs a value");
    if (!empty_value)
      reversed.insert(reversed.begin(), argument == "--help=all" ? "--help" : argument);
  }
  for (size_t i = 0; i < reversed.size(); ++i) {
    if (implied_.contains(reversed[i]) && (i == 0 || reversed[i - 1].starts_with('-')))
      reversed[i] += "=" + implied_.at(reversed[i]);
  }
  try {
    app_->parse(reversed);
  } catch (const CLI::Success& request) {
    app_->exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + "; see --help=all");
  }
  RefuseSecondValues();
  return true;
}

bool Flags::Given(const std::string& flag) const {
  const CLI::Option* option = app_->get_option(flag);
  return option->count() > 0 && (option->get_expected_min() > 0 || option->as<bool>());
}

// Google Benchmark's own flags keep its rule: the last wins, as over the environment.
void Flags::RefuseSecondValues() const {
  for (const CLI::Option* option : app_->get_options()) {
    const std::string& name = option->get_single_name();
    if (name.starts_with("benchmark_") || name == "v" ||
        option->get_multi_option_policy() != CLI::MultiOptionPolicy::TakeLast) {
      continue;
    }
    const std::vector<std::string>& values = option->results();
    const auto first = std::ranges::adjacent_find(values, std::not_equal_to());
    if (first == values.end()) continue;
    throw UsageError(fmt::format(
        "--{} takes one value, and was given both '{}' and '{}'; keep one, or run once for each",
        name, first[0], first[1]));
  }
}

}  // namespace drift
