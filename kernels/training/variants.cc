#include "kernels/training/variants.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "kernels/portable/portable_backend.h"
#include "reference/operation.h"

namespace drift {
namespace {

// Another operation's name, as a filter, must not select a training. So "sgemm" becomes "SGEMM".
std::string WithoutOperationNames(std::string name) {
  for (const Operation* operation : AllOperations()) {
    for (size_t at = 0; (at = name.find(operation->family())) != std::string::npos;) {
      while (at > 0 && std::islower(name[at - 1]) != 0) --at;
      for (; std::islower(name[at]) != 0; ++at)
        name[at] = static_cast<char>(std::toupper(name[at]));
    }
  }
  return name;
}

const Variant* Find(const Listing& listing, const std::function<bool(const Variant&)>& fits) {
  const auto found = std::ranges::find_if(listing.variants, fits);
  return found == listing.variants.end() ? nullptr : &*found;
}

const Variant* Named(const Listing& listing, const std::string& name) {
  return Find(listing, [&](const Variant& variant) { return variant.name == name; });
}

int64_t ThreadsOf(const Variant& variant) {
  return variant.settings.contains("threads") ? Get<int64_t>(variant.settings, "threads") : 0;
}

// The library's answer to a request when it may have all the workspace it wants.
const Variant* Picked(const Listing& listing, const std::string& request) {
  const Variant* best = nullptr;
  int64_t most = -1;
  for (const Variant& variant : listing.variants) {
    for (const Pick& pick : variant.picks) {
      if (pick.request != request || pick.workspace_limit <= most) continue;
      best = &variant;
      most = pick.workspace_limit;
    }
  }
  return best;
}

// Of two defaults, the other belongs to an older interface. A CPU library has none at an unusual
// thread count, and lists its own choice first.
const Variant* DefaultAt(const Listing& listing, int64_t threads) {
  const Variant* best = nullptr;
  const auto rank = [](const Variant& variant) {
    return std::pair(
        variant.is_default,
        variant.is_default && std::ranges::count(variant.picks, "default", &Pick::request) > 0);
  };
  for (const Variant& variant : listing.variants) {
    if (ThreadsOf(variant) == threads && (best == nullptr || rank(variant) > rank(*best)))
      best = &variant;
  }
  return best;
}

Assignment ByPortable(const std::string& name, const Problem& problem) {
  static const std::unique_ptr<Backend> portable = MakePortableBackend({.threads = {1}});
  return {name, problem, portable.get(), portable->List(problem, {}).variants.at(0)};
}

std::string WhyNone(const std::string& product, const Listing& listing) {
  const auto& reasons = listing.unsupported.empty() ? listing.left_out : listing.unsupported;
  return fmt::format("it has no variant for {}{}", product,
                     reasons.empty() ? "" : ": " + reasons.front().reason);
}

class RuleBook {
 public:
  RuleBook(const Backend& backend, const Problem& problem, const Query& query)
      : backend_(backend), calls_(CallsOf(LayersOf(problem), RouteOf(backend))) {
    for (const LayerCall& call : calls_) {
      problems_.push_back({call.op, problem.dtype, problem.out_dtype, problem.input, problem.seed});
      listings_.push_back(backend.List(problems_.back(), {Search::kNone}));
      if (!listings_.back().trouble.empty()) rest_.trouble = listings_.back().trouble;
    }
    const bool has_own_choice =
        backend.device().source() != Source::kModelled &&
        std::ranges::any_of(listings_, [](const Listing& each) { return !each.variants.empty(); });
    has_own_choice ? AddLibraryRules() : AddCatalogue({query.search, query.named});
  }

  std::vector<Rule>& rules() { return rules_; }
  // What gets no rule, and why.
  Listing& rest() { return rest_; }

 private:
  // Returns null if some product has no such variant, or the name is taken.
  Rule* Add(const std::string& name, const std::function<const Variant*(size_t call)>& choose) {
    Rule rule{WithoutOperationNames(name), {}};
    if (std::ranges::count(rules_, rule.name, &Rule::name) > 0) return nullptr;
    for (size_t i = 0; i < calls_.size(); ++i) {
      const Variant* variant = choose(i);
      if (variant == nullptr) return nullptr;
      rule.assignments.push_back({calls_[i].Name(), problems_[i], &backend_, *variant});
    }
    return &rules_.emplace_back(std::move(rule));
  }

  void AddLibraryRules() {
    for (size_t i = 0; i < calls_.size(); ++i) {
      if (listings_[i].variants.empty())
        return rest_.unsupported.push_back({"*", WhyNone(calls_[i].Name(), listings_[i])});
    }
    AddDefaults();
    AddCommonNames();
    AddRequests();
    AddRacyGradients();
    // A mode that the device lacks, such as TF32.
    for (const Omission& omission : listings_.front().unsupported) {
      const auto agrees = [&](const Listing& listing) {
        return std::ranges::count(listing.unsupported, omission.variant, &Omission::variant) > 0;
      };
      if (omission.variant != "*" && std::ranges::all_of(listings_, agrees))
        rest_.unsupported.push_back({WithoutOperationNames(omission.variant), omission.reason});
    }
  }

  void AddDefaults() {
    for (const Variant& sample : listings_.front().variants) {
      const int64_t threads = ThreadsOf(sample);
      const bool widens =
          sample.settings.contains("via_f32") && Get<bool>(sample.settings, "via_f32");
      const std::string name = std::string(widens ? "via_f32" : "default") +
                               (threads > 0 ? fmt::format("/threads:{}", threads) : "");
      if (Rule* rule = Add(name, [&](size_t i) { return DefaultAt(listings_[i], threads); })) {
        rule->is_default = std::ranges::all_of(
            rule->assignments, [](const Assignment& each) { return each.variant.is_default; });
      }
    }
  }

  // One variant for every product. Those that only tune another, by a workspace size or an
  // algorithm's number, are too many for an ordinary run.
  void AddCommonNames() {
    for (const Variant& sample : listings_.front().variants) {
      const auto is_usual = [&](const Listing& listing) {
        const Variant* usual = DefaultAt(listing, ThreadsOf(sample));
        return usual != nullptr && usual->name == sample.name;
      };
      if (std::ranges::all_of(listings_, is_usual)) continue;
      if (Rule* rule =
              Add(sample.name, [&](size_t i) { return Named(listings_[i], sample.name); })) {
        const std::string stem = sample.name.substr(0, sample.name.rfind('/'));
        rule->only_if_wide = !sample.picks.empty() ||
                             (stem != sample.name && Named(listings_.front(), stem) != nullptr);
      }
    }
  }

  void AddRequests() {
    std::set<std::string> requests;
    for (const Variant& variant : listings_.front().variants) {
      for (const Pick& pick : variant.picks) requests.insert(pick.request);
    }
    for (const std::string& request : requests) {
      std::string name = request;
      std::ranges::replace(name, ' ', '/');
      if (Add(name, [&](size_t i) { return Picked(listings_[i], request); }) == nullptr &&
          std::ranges::count(rules_, name, &Rule::name) == 0) {
        rest_.unsupported.push_back({name, "the library has no such pick for one of the products"});
      }
    }
  }

  void AddRacyGradients() {
    const auto racy = [&](size_t i) -> const Variant* {
      if (calls_[i].pass == Conv::Pass::kForward) return nullptr;
      return Find(listings_[i],
                  [](const Variant& variant) { return variant.declared_repeatable == false; });
    };
    bool any = false;
    for (size_t i = 0; i < calls_.size(); ++i) any |= racy(i) != nullptr;
    if (!any) return;
    Add("racy_gradients",
        [&](size_t i) { return racy(i) != nullptr ? racy(i) : DefaultAt(listings_[i], 0); });
  }

  // A back end that chooses nothing itself offers what it has for one product: the deepest forward
  // one that it can take, or failing that the deepest gradient.
  void AddCatalogue(const Query& query) {
    std::vector<size_t> order(calls_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
      const Facts facts = OperationOf(problems_[i]).Describe(problems_[i]);
      return std::pair(calls_[i].pass == Conv::Pass::kForward, Get<int64_t>(facts, "terms"));
    });
    for (const size_t i : order) {
      rest_ = backend_.List(problems_[i], query);
      if (!rest_.variants.empty()) break;
    }
    for (const Variant& sample : std::exchange(rest_.variants, {})) AddEverywhere(sample);
  }

  // Or says which product stands in the way.
  void AddEverywhere(const Variant& sample) {
    Rule rule{WithoutOperationNames(sample.name), {}, false, sample.on_request};
    for (size_t i = 0; i < calls_.size(); ++i) {
      const std::string product = calls_[i].Name();
      const Listing listing = backend_.List(problems_[i], {Search::kNone, sample.name});
      const auto skipped = std::ranges::find(listing.left_out, sample.name, &Omission::variant);
      if (const Variant* own = Named(listing, sample.name)) {
        rule.assignments.push_back({product, problems_[i], &backend_, *own});
      } else if (skipped != listing.left_out.end()) {
        return rest_.left_out.push_back(
            {rule.name, fmt::format("in {}, {}", product, skipped->reason)});
      } else if (backend_.is_teaching()) {
        // A sum that is too short to split is one part, which is summed as portable sums it.
        rule.assignments.push_back(ByPortable(product, problems_[i]));
      } else {
        return rest_.unsupported.push_back({rule.name, WhyNone(product, listing)});
      }
    }
    rules_.push_back(std::move(rule));
  }

  const Backend& backend_;
  std::vector<LayerCall> calls_;
  std::vector<Problem> problems_;  // These two have an entry for each call.
  std::vector<Listing> listings_;
  std::vector<Rule> rules_;
  Listing rest_;
};

// In fp64, an f32's last bit is far above every later rounding and hardly grows. So the flipped bit
// is tried in f32, where it meets what a variant's last bits meet.
Listing ReferenceListing() {
  const auto variant = [](DType dtype, const std::string& name, const std::string& note) {
    return Variant{.name = name,
                   .settings = {{"threads", int64_t{1}}},
                   .arithmetic = PlainArithmetic(dtype),
                   .note = note};
  };
  Listing listing;
  listing.variants = {
      variant(DType::kF64, "fp64", ""),
      variant(DType::kF32, NameOf(Yardstick::kFlippedBit),
              "a yardstick: portable's training in f32 with the last bit of one initial weight "
              "flipped. Its distances and changed predictions are from the same without the flip"),
      variant(DType::kF64, NameOf(Yardstick::kOtherSeed),
              "a yardstick: fp64, with the next seed's initial weights and data order")};
  return listing;
}

class TrainingBackend : public Backend {
 public:
  explicit TrainingBackend(const Backend& products) : products_(products) {}

  const Backend& products() const { return products_; }
  std::string_view name() const override { return products_.name(); }
  Device& device() const override { return products_.device(); }
  Facts Libraries() const override { return {}; }
  bool is_reference() const override { return products_.is_reference(); }
  bool is_teaching() const override { return products_.is_teaching(); }
  std::vector<Implementation> Table() const override {
    return {{"train", std::bind_front(ListTrainings, std::cref(products_)), nullptr}};
  }

 private:
  const Backend& products_;
};

const Backend& ProductsOf(const Backend& backend) {
  const auto* training = dynamic_cast<const TrainingBackend*>(&backend);
  return training != nullptr ? training->products() : backend;
}

}  // namespace

Route RouteOf(const Backend& either) {
  const Backend& backend = ProductsOf(either);
  return {backend.Computes(OperationFor(Gemm())), backend.Computes(OperationFor(Conv()))};
}

std::unique_ptr<Backend> MakeTrainingBackend(const Backend& products) {
  if (products.is_framework()) return nullptr;  // Messages to Python would be most of its time.
  const Route route = RouteOf(products);
  return route.gemm || route.conv ? std::make_unique<TrainingBackend>(products) : nullptr;
}

Listing ListTrainings(const Backend& either, const Problem& problem, const Query& query) {
  const Backend& backend = ProductsOf(either);
  if (backend.is_reference()) return ReferenceListing();
  RuleBook book(backend, problem, query);
  Listing& listing = book.rest();
  int64_t held_back = 0;
  for (const Rule& rule : book.rules()) {
    const bool listed =
        !rule.only_if_wide || query.search > Search::kQuick || rule.name == query.named;
    listed ? listing.variants.push_back(Summary(backend, rule)) : void(++held_back);
  }
  if (held_back > 0) listing.left_out.push_back({"*", "--search=wide runs them", held_back});
  return std::move(listing);
}

std::vector<Assignment> Assign(const Backend& either, const Problem& problem,
                               const Variant& variant) {
  const Backend& backend = ProductsOf(either);
  RuleBook book(backend, problem, {Search::kNone, variant.name});
  const auto rule = std::ranges::find(book.rules(), variant.name, &Rule::name);
  if (rule == book.rules().end() || Summary(backend, *rule).settings != variant.settings)
    throw std::runtime_error("the library's choices changed after they were listed");
  return std::move(rule->assignments);
}

std::vector<Assignment> AssignToPortable(const Problem& problem) {
  std::vector<Assignment> assignments;
  for (const LayerCall& call : CallsOf(LayersOf(problem), kPortableRoute))
    assignments.push_back(ByPortable(call.Name(), {call.op}));
  return assignments;
}

Yardstick YardstickOf(const Variant& variant) {
  for (const Yardstick yardstick : {Yardstick::kFlippedBit, Yardstick::kOtherSeed}) {
    if (variant.name == NameOf(yardstick)) return yardstick;
  }
  return Yardstick::kNone;
}

}  // namespace drift
