#include "bench/studies/vary/console.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "bench/base/text.h"
#include "reference/units.h"

namespace drift {
namespace {

// Unless all rows are asked for.
constexpr size_t kMostFindings = 12;
constexpr size_t kMostNames = 6;
constexpr size_t kMostGroups = 10;
constexpr size_t kMostRanges = 8;
constexpr size_t kMostChoices = 6;

std::vector<std::string> Ranges(const Json& values, bool as_bytes) {
  std::vector<std::string> ranges;
  for (size_t first = 0; first < values.size(); ++first) {
    if (values[first].is_string() || as_bytes) {
      ranges.push_back(as_bytes ? ExactBytesText(values[first]) : values[first].get<std::string>());
      continue;
    }
    const auto at = [&](size_t i) { return values[i].get<int64_t>(); };
    const int64_t step = first + 1 < values.size() ? at(first + 1) - at(first) : 0;
    size_t last = first;
    while (last + 1 < values.size() && at(last + 1) - at(last) == step) ++last;
    if (step != 1 && last - first < 4) last = first;
    ranges.push_back(last == first ? std::to_string(at(first))
                     : step == 1
                         ? fmt::format("{}-{}", at(first), at(last))
                         : fmt::format("{}, {}, ..., {}", at(first), at(first + 1), at(last)));
    first = last;
  }
  return ranges;
}

// Of one axis.
class Paragraph {
 public:
  Paragraph(std::string axis, bool all_rows) : axis_(std::move(axis)), all_rows_(all_rows) {}

  void Add(const Row& row) {
    const Json& sweep = row.parts["invariance_sweep"][axis_];
    std::string finding = axis_ == "streams" ? StreamsFinding(row) : Finding(row);
    if (row.source == Source::kModelled && sweep["holds"] == true)
      finding += ", which a model has by construction and says nothing of the GPU";
    simulated_ |= row.source == Source::kSimulated;
    std::vector<std::string> details = Details(row);
    auto same = std::ranges::find_if(items_, [&](const Item& item) {
      return item.finding == finding && item.details == details;
    });
    if (same == items_.end()) same = items_.insert(same, {finding, std::move(details)});
    const bool is_default = row.variant.is_default;
    const std::string name = row.Name() + (is_default ? " *" : "");
    same->names.insert(
        same->names.begin() + (is_default ? same->defaults++ : std::ssize(same->names)), name);
    same->holds = sweep["holds"];
  }

  std::string Text(const std::string& meaning) {
    // The defaults and the variants that hold are the answer, and must survive the cut.
    std::ranges::stable_sort(items_, {},
                             [](const Item& item) { return item.defaults == 0 && !item.holds; });
    std::string text = Wrapped(
        fmt::format("{}Varying {}{}. {}", simulated_ ? "(Simulated GPU) " : "", axis_, meaning,
                    axis_ == "streams"
                        ? "Times are per call, and memory is that of the handles and workspaces."
                        : "A bar separates values that gave different bits."),
        2);
    const size_t shown = std::min(items_.size(), Most(kMostFindings));
    size_t hidden = 0;
    for (size_t i = 0; const Item& item : items_) {
      if (i++ >= shown) {
        hidden += item.names.size();
        continue;
      }
      text += Wrapped(Listed(item.names, Most(kMostNames), ", "), 4) + Wrapped(item.finding, 8);
      for (const std::string& detail : item.details) text += Wrapped(detail, 8);
    }
    if (hidden > 0)
      text += Wrapped(fmt::format("{} more variants are in --all_rows and the JSON.", hidden), 4);
    return text;
  }

 private:
  struct Item {
    std::string finding;
    std::vector<std::string> details;
    std::vector<std::string> names = {};  // The defaults first.
    int64_t defaults = 0;
    bool holds = false;
  };

  size_t Most(size_t usual) const { return all_rows_ ? SIZE_MAX : usual; }

  std::string Values(const Json& values) const {
    return Listed(Ranges(values, axis_ == "workspace"), Most(kMostRanges), ", ");
  }

  std::string Size(const Row& row) const {
    const Json& size = row.parts["invariance_size"][axis_];
    const Json& sweep = row.parts["invariance_sweep"][axis_];
    if (size["share_differing"] == 0) {
      return fmt::format("same on this input, and different on '{}'",
                         sweep["differs_on"].front().get<std::string>());
    }
    std::string ulps = fmt::format("up to {} ULP", size["max_ulps"].get<uint64_t>());
    // An output near zero has tiny ULPs.
    if (size["max_ulps"] < 100 || size["l2_rel_diff"].is_null()) return ulps;
    return fmt::format("{} (L2 {})", ulps, ErrorText(size["l2_rel_diff"].get<double>()));
  }

  std::string Finding(const Row& row) const {
    const Json& groups = row.parts["invariance"][axis_];
    if (groups.empty()) return "not run";
    if (row.verdict.distinct > 1) return "varies from run to run, whatever the value";
    std::vector<std::string> texts;
    for (const Json& group : groups) texts.push_back(Values(group));
    const std::string text = Listed(texts, Most(kMostGroups), " | ");
    const Json& sweep = row.parts["invariance_sweep"][axis_];
    if (!sweep["declared_to_vary"].empty())
      return "declared to vary from run to run, so its groups may be chance";
    if (!sweep["differs_on"].empty()) return text + ": " + Size(row);
    return text + (groups.front().size() > 1 ? ": same bits" : ": nothing to compare it with");
  }

  std::string StreamsFinding(const Row& row) const {
    const Json& groups = row.parts["invariance"][axis_];
    if (groups.empty() || row.verdict.distinct > 1) return Finding(row);
    const Json& sweep = row.parts["invariance_sweep"][axis_];
    if (!sweep["declared_to_vary"].empty())
      return "declared to vary from run to run, on any stream";
    if (!sweep["differs_on"].empty()) return "busy streams change the bits: " + Size(row);
    return sweep["holds"] == true ? "busy streams give the bits of one" : "no difference was seen";
  }

  // Only a variant that has a choice of remedies gets a line for each.
  void AddRemedies(const Row& row, std::vector<std::string>& details) const {
    const Json& sweep = row.parts["invariance_sweep"][axis_];
    const Json& groups = row.parts["invariance"][axis_];
    if (!all_rows_ &&
        (sweep["remedies"].empty() || (sweep["holds"] == true && !row.variant.is_default)))
      return;
    const auto has = [](const Json& list, const Json& value) {
      return std::count(list.begin(), list.end(), value) > 0;
    };
    for (const Json& cost : sweep["costs"]) {
      const Json& value = cost["value"];
      const char* verdict = has(sweep["unstable"], value) ? "VARIES"
                            : value == groups[0][0]       ? "repeats"
                            : has(groups[0], value)       ? "repeats, with the same bits"
                                                          : "repeats, with other bits";
      details.push_back(
          fmt::format("{}: {}; {}{}", value.get<std::string>(), verdict,
                      cost["seconds"].is_null() ? "" : SecondsText(cost["seconds"]) + ", ",
                      BytesText(cost["memory_bytes"])));
    }
  }

  std::vector<std::string> Details(const Row& row) const {
    const Json& sweep = row.parts["invariance_sweep"][axis_];
    std::vector<std::string> details;
    if (axis_ == "streams") {
      AddRemedies(row, details);
    } else if (!sweep["unstable"].empty() && row.verdict.distinct == 1 &&
               sweep["declared_to_vary"].empty()) {
      details.push_back("the position in the batch matters at " + Values(sweep["unstable"]));
    }
    std::vector<std::string> choices;
    for (const Json& choice : sweep["chosen"]) {
      choices.push_back(
          fmt::format("{} at {}", choice["variant"].get<std::string>(), Values(choice["values"])));
    }
    if (choices.size() > 1)
      details.push_back("the library chose " + Listed(choices, Most(kMostChoices), "; "));
    for (const Json& omission : sweep["not_run"]) {
      details.push_back(fmt::format("not run at {}: {}", Values(omission["values"]),
                                    omission["reason"].get<std::string>()));
    }
    return details;
  }

  std::string axis_;
  bool all_rows_;
  bool simulated_ = false;
  std::vector<Item> items_;
};

// A variant that varies from run to run says nothing about an axis.
std::string Conclusion(const std::vector<std::string>& axes, const std::vector<Row>& rows) {
  std::array<std::vector<std::string>, 3> lists;
  bool any_varies = false;
  bool any_default = false;
  for (const std::string& axis : axes) {
    size_t list = lists.size();
    for (const Row& row : rows) {
      if (!row.parts["invariance"].contains(axis)) continue;
      if (row.source == Source::kModelled || (row.is_reference && rows.size() > 1)) continue;
      any_default |= row.variant.is_default;
      const Json& sweep = row.parts["invariance_sweep"][axis];
      const bool varies = row.verdict.distinct > 1 || !sweep["declared_to_vary"].empty();
      any_varies |= varies;
      if (varies) continue;
      if (sweep["holds"] == true) list = std::min<size_t>(list, 2);
      if (!sweep["differs_on"].empty())
        list = std::min<size_t>(list, row.variant.is_default ? 0 : 1);
    }
    if (list < lists.size()) lists[list].push_back(axis);
  }
  const std::array openings{"Changed the bits of a default", "Changed those of other variants only",
                            "Changed none, where it ran"};
  std::string text;
  for (size_t i = 0; i < lists.size(); ++i) {
    const char* opening = i != 1 || !lists[0].empty() ? openings[i]
                          : any_default               ? "Changed the bits, but of no default"
                                                      : "Changed the bits";
    if (!lists[i].empty())
      text += Wrapped(fmt::format("{}: {}.", opening, fmt::join(lists[i], ", ")), 2);
  }
  if (any_varies && !text.empty())
    text += Wrapped("That leaves out the variants that vary from run to run.", 2);
  return text;
}

}  // namespace

std::string ValuesText(const Json& values, bool as_bytes) {
  return Listed(Ranges(values, as_bytes), SIZE_MAX, ", ");
}

std::string InvarianceText(const std::function<std::string(const std::string&)>& meaning,
                           const std::vector<Row>& rows, bool all_rows) {
  std::vector<std::string> axes;
  std::map<std::string, Paragraph> paragraphs;
  for (const Row& row : rows) {
    for (const auto& axis : row.parts["invariance"].items()) {
      const auto [paragraph, is_new] = paragraphs.try_emplace(axis.key(), axis.key(), all_rows);
      if (is_new) axes.push_back(axis.key());
      paragraph->second.Add(row);
    }
  }
  std::string text;
  for (const std::string& axis : axes) text += paragraphs.at(axis).Text(meaning(axis));
  return axes.size() > 1 ? text + Conclusion(axes, rows) : text;
}

}  // namespace drift
