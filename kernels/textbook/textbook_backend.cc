#include "kernels/textbook/textbook_backend.h"

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/row_runner.h"
#include "kernels/textbook/attention.h"
#include "kernels/textbook/row_kernels.h"

namespace drift {
namespace {

// Plain loops take a quarter of a second over this much attention.
constexpr double kMostUnaskedFlops = 2e9;

struct Way {
  std::string name;
  Facts settings;
  RowKernel kernel;
  Merge merge = Merge::kOrdered;
};

std::vector<Way> WaysOf(const Softmax& softmax) {
  return {{"three_pass", {{"method", "three_pass"}}, textbook::ThreePass(softmax)},
          {"online", {{"method", "online"}}, textbook::Online(softmax)}};
}

std::vector<Way> WaysOf(const Norm& norm) {
  std::vector<Way> ways{
      {"two_pass/block:1024", {{"method", "two_pass"}, {"block", "1024"}}, textbook::TwoPass},
      {"two_pass/block:by_rows",
       {{"method", "two_pass"}, {"block", "by_rows"}},
       textbook::TwoPassByRows}};
  if (norm.kind == Norm::Kind::kLayer)
    ways.push_back({"welford", {{"method", "welford"}}, textbook::Welford});
  if (!norm.gradient) return ways;
  ways.push_back(ways.front());
  ways.back().merge = Merge::kAtomic;
  for (Way& way : ways) {
    const std::string reduce = way.merge == Merge::kAtomic ? "atomic" : "ordered";
    way.name += "/reduce:" + reduce;
    way.settings["reduce"] = reduce;
  }
  return ways;
}

// A variant's name is its method and then its other settings.
struct NamedAttention {
  std::string method;
  std::vector<std::pair<std::string, std::string>> settings;
  textbook::AttentionWay way;

  std::string Name() const {
    std::string name = method;
    for (const auto& [key, value] : settings)
      name.append("/").append(key).append(":").append(value);
    return name;
  }
};

std::vector<NamedAttention> AttentionWays(const Problem& problem) {
  if (std::get<Attention>(problem.op).gradient) {
    return {{"online", {{"reduce", "ordered"}}, {.block = 64}},
            {"online", {{"reduce", "atomic"}}, {.block = 64, .merge = Merge::kAtomic}}};
  }
  std::vector<NamedAttention> ways{{"three_pass", {}, {}}};
  if (problem.dtype != DType::kF32) ways.push_back({"unfused", {}, {.rounds_scores = true}});
  for (const int block : {64, 128}) {
    for (const bool falling : {false, true}) {
      ways.push_back({"online",
                      {{"block", std::to_string(block)}, {"keys", falling ? "falling" : "rising"}},
                      {.block = block, .falling = falling}});
    }
  }
  for (const int splits : {4, 16, textbook::AttentionWay::kByBatch}) {
    ways.push_back({"split",
                    {{"splits", splits > 0 ? std::to_string(splits) : "by_batch"}},
                    {.block = 64, .falling = true, .splits = splits}});
  }
  return ways;
}

class TextbookBackend : public CpuBackend {
 public:
  using CpuBackend::CpuBackend;

  std::string_view name() const override { return "textbook"; }
  bool is_teaching() const override { return true; }
  Facts Libraries() const override { return {}; }
  std::vector<Implementation> Table() const override {
    return {
        Line("softmax", &TextbookBackend::ListWays<Softmax>, &TextbookBackend::PrepareWay<Softmax>),
        Line("norm", &TextbookBackend::ListWays<Norm>, &TextbookBackend::PrepareWay<Norm>),
        Line("attention", &TextbookBackend::ListAttention, &TextbookBackend::PrepareAttention)};
  }

  template <typename Op>
  Listing ListWays(const Problem& problem, const Query& query) const {
    Listing listing;
    for (const Way& way : WaysOf(std::get<Op>(problem.op))) {
      for (const int threads : ThreadCounts(query)) {
        const bool ordered = way.merge == Merge::kOrdered;
        listing.variants.push_back(
            OnThreads({.name = way.name,
                       .settings = way.settings,
                       .arithmetic = PlainArithmetic(problem.dtype),
                       .workspace_bytes = RowWorkspace(problem, way.merge, threads),
                       .declared_repeatable = ordered || threads == 1,
                       // A softmax has the bits of the C library's exp.
                       .same_bits = ordered && std::is_same_v<Op, Norm> ? way.name : ""},
                      threads));
      }
    }
    return listing;
  }

  template <typename Op>
  std::unique_ptr<Runner> PrepareWay(const Problem& problem, const Variant& variant) const {
    for (const Way& way : WaysOf(std::get<Op>(problem.op))) {
      if (variant.name.starts_with(way.name + "/"))
        return MakeRowRunner(problem, way.kernel, way.merge, ThreadsOf(variant));
    }
    throw Unsupported("this operation has no variant " + variant.name);
  }

  Listing ListAttention(const Problem& problem, const Query& query) const {
    Listing listing;
    for (const NamedAttention& each : AttentionWays(problem)) {
      Variant variant{.name = each.Name(),
                      .settings = {each.settings.begin(), each.settings.end()},
                      .arithmetic = PlainArithmetic(problem.dtype),
                      .on_request = OperationOf(problem).Flops(problem) > kMostUnaskedFlops};
      variant.settings["method"] = each.method;
      variant.arithmetic.output_roundings = each.way.rounds_scores ? 2 : 1;
      for (const int threads : ThreadCounts(query)) {
        variant.declared_repeatable = each.way.merge == Merge::kOrdered || threads == 1;
        listing.variants.push_back(OnThreads(variant, threads));
      }
    }
    return listing;
  }

  std::unique_ptr<Runner> PrepareAttention(const Problem& problem, const Variant& variant) const {
    for (const NamedAttention& each : AttentionWays(problem)) {
      if (variant.name.starts_with(each.Name() + "/"))
        return textbook::MakeAttentionRunner(problem, each.way, ThreadsOf(variant));
    }
    throw Unsupported("this operation has no variant " + variant.name);
  }
};

}  // namespace

std::unique_ptr<Backend> MakeTextbookBackend(const BackendOptions& options) {
  return std::make_unique<TextbookBackend>(options);
}

}  // namespace drift
