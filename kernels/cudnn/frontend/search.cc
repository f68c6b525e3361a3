#include "kernels/cudnn/frontend/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "kernels/cudnn/frontend/frontend.h"
#include "kernels/cudnn/graph/candidates.h"

namespace drift {
namespace {

constexpr std::string_view kForwardMark = "/forward/";
constexpr std::string_view kDeterministicMark = "/deterministic";

std::string NameOf(const Configuration& configuration) {
  return configuration.engine->NameOf(configuration.knobs);
}

// One graph, and what its heuristics offer. Every engine is compiled at run time, which takes a
// second or more, so nothing is planned before it is needed.
struct Offers {
  Offers(FrontendGraph graph, GraphPass pass, const Query& query, Listing& listing)
      : built(std::move(graph)),
        deterministic(pass == GraphPass::kDeterministicBackward),
        candidates(query, listing) {
    if (built.dictated) {
      ranked.push_back({&built.graph.EngineAt(built.dictated->first), built.dictated->second});
      return;
    }
    std::set<std::string> names;
    for (const cudnnBackendHeurMode_t mode : kUsualHeuristics) {
      for (const Suggestion& suggestion : built.graph.Suggestions(mode)) {
        candidates.Register(suggestion);
        if (names.insert(suggestion.engine->NameOf(suggestion.knobs)).second)
          ranked.push_back({suggestion.engine, suggestion.knobs});
      }
    }
  }

  std::optional<int64_t> WorkspaceBytes(const Configuration& configuration) {
    const std::optional<int64_t> bytes =
        candidates.WorkspaceBytes(built.graph, *configuration.engine, configuration.knobs);
    return bytes ? std::optional(*bytes + built.workspace_bytes) : std::nullopt;
  }

  // What a program takes: the first that it allows, that builds and whose workspace it has.
  std::optional<Configuration> First(const std::function<bool(const Engine&)>& allows,
                                     int64_t limit) {
    for (const Configuration& offer : ranked) {
      if (!allows(*offer.engine)) continue;
      if (const auto bytes = WorkspaceBytes(offer); bytes && *bytes <= limit) return offer;
    }
    return std::nullopt;
  }

  FrontendGraph built;
  bool deterministic;
  Candidates candidates;
  std::vector<Configuration> ranked;
};

// An attention engine's notes leave out what its graph says: the products are on tensor cores, dq
// is added atomically in f32 unless the graph is the deterministic one, and each head's dk and dv
// are rounded before a group's are added.
void DeclareAttention(const Attention& attention, DType dtype, const Engine& engine,
                      bool deterministic, Variant& variant) {
  variant.arithmetic = PlainArithmetic(dtype);
  variant.arithmetic.truncates = true;
  variant.arithmetic.flushes_subnormals = dtype == DType::kBf16;
  const int64_t group = attention.gradient ? attention.heads / attention.kv_heads : 1;
  if (group > 1 || engine.numerics().reduces_in_output) {
    variant.arithmetic.partial_sums = FormatOf(dtype);
    variant.arithmetic.partial_count =
        engine.numerics().reduces_in_output ? 0 : static_cast<int>(group);
  }
  if (attention.gradient && !deterministic) variant.declared_repeatable = false;
  if (attention.IsRagged()) variant.note = "its time includes clearing the outputs";
}

class FrontendSearch {
 public:
  FrontendSearch(cudnnHandle_t handle, int architecture, const Problem& problem, const Query& query,
                 Listing& listing)
      : problem_(problem),
        attention_(std::get_if<Attention>(&problem.op)),
        query_(query),
        listing_(listing),
        limit_(query.circumstances.workspace_limit.value_or(INT64_MAX)) {
    const auto build = [&](GraphPass pass) {
      return std::make_unique<Offers>(BuildFrontendGraph(handle, architecture, problem, pass), pass,
                                      query, listing);
    };
    own_ = build(IsGradient(problem) ? GraphPass::kBackward : GraphPass::kInference);
    if (!IsGradient(problem)) return;
    forward_ = build(GraphPass::kTraining);
    try {
      if (attention_) deterministic_ = build(GraphPass::kDeterministicBackward);
    } catch (const Unsupported& refusal) {
      listing.unsupported.push_back(
          {"*", fmt::format("the deterministic backward pass: {}", refusal.what())});
    }
  }

  void Run() {
    if (!query_.only_named || !EngineIndexIn(query_.named)) AddOffers();
    if (!EngineIndexIn(query_.named)) return;
    try {
      AddNamed();
    } catch (const Unsupported& refusal) {
      // A filter may well be only part of a name.
      if (query_.search == Search::kNone)
        listing_.unsupported.push_back({query_.named, refusal.what()});
    }
  }

 private:
  using Forward = std::optional<Configuration>;  // Absent unless the problem is a gradient.

  static std::string RowName(const Offers& offers, const Configuration& own,
                             const Forward& forward) {
    if (!forward) return NameOf(own);
    return fmt::format("{}{}{}{}", NameOf(own), offers.deterministic ? kDeterministicMark : "",
                       kForwardMark, NameOf(*forward));
  }

  // A row declares the notes of its own engine, so the forward pass must add none.
  bool MayBeForward(const Engine& engine) const {
    const Numerics& numerics = engine.numerics();
    return numerics == Numerics{numerics.compute_type, attention_ && numerics.tensor_cores};
  }

  void AddOffers() {
    const Forward forward =
        forward_ ? forward_->First(std::bind_front(&FrontendSearch::MayBeForward, this), limit_)
                 : std::nullopt;
    if (own_->ranked.empty() || (forward_ && !forward)) {
      return own_->candidates.Reject(
          "cuDNN's heuristics offer no engine for this problem and GPU, or NVRTC is missing");
    }
    AddPick("default", *own_, forward, std::not_fn(&Engine::ConvertsInputs));
    if (Offers* offers = attention_ && forward ? deterministic_.get() : own_.get()) {
      AddPick("deterministic", *offers, forward, [](const Engine& engine) {
        return engine.IsRepeatable() && !engine.ConvertsInputs();
      });
    }
    if (deterministic_ && deterministic_->ranked.empty())
      own_->candidates.Reject("cuDNN's heuristics offer no deterministic backward pass");
    if (query_.search == Search::kNone) return;
    AddAll(*own_, forward);
    if (deterministic_) AddAll(*deterministic_, forward);
  }

  // Each engine once, and then its other configurations.
  void AddAll(Offers& offers, const Forward& forward) {
    std::set<int64_t> engines;
    for (const Configuration& offer : offers.ranked) {
      const std::string name = RowName(offers, offer, forward);
      const bool further = engines.contains(offer.engine->index());
      if (Find(name) != nullptr) {
        engines.insert(offer.engine->index());
      } else if (query_.wanted && !query_.wanted(name)) {
        ++listing_.filtered_out;
      } else if (further && !offers.candidates.MayCompile()) {
        continue;
      } else if (Variant* variant = Add(offers, offer, forward)) {
        variant->within_search_budget = further;
        engines.insert(offer.engine->index());
      }
    }
  }

  void AddPick(const std::string& request, Offers& offers, const Forward& forward,
               const std::function<bool(const Engine&)>& allows) {
    const std::optional<Configuration> pick = offers.First(allows, limit_);
    if (!pick) return;
    Variant& variant = *Add(offers, *pick, forward);
    variant.is_default |= request == "default";
    listing_.choices.push_back({"choice:" + request, variant.name, request == "default"});
    // To find the pick at a lower limit could take the compilation of every offer.
    const int64_t bytes = variant.workspace_bytes.value_or(0);
    for (const int64_t limit : WorkspaceLimits(bytes)) {
      if (limit >= bytes) variant.picks.push_back({request, limit});
    }
  }

  void AddNamed() {
    const std::string& name = query_.named;
    const size_t mark = forward_ ? name.find(kForwardMark) : std::string::npos;
    std::string own_name = name.substr(0, mark);
    Offers* offers = own_.get();
    if (own_name.ends_with(kDeterministicMark)) {
      if (!deterministic_) throw Unsupported("cuDNN has no deterministic graph for this problem");
      own_name.resize(own_name.size() - kDeterministicMark.size());
      offers = deterministic_.get();
    }
    const Configuration own = offers->built.graph.Named(own_name);
    if (offers->built.dictated && own_name != NameOf(offers->ranked.front()))
      throw Unsupported("on this GPU the deterministic pass is " + NameOf(offers->ranked.front()));
    Forward forward;
    if (forward_) {
      if (mark == std::string::npos)
        throw Unsupported("a gradient's name goes on with /forward/ and a configuration");
      forward = forward_->built.graph.Named(name.substr(mark + kForwardMark.size()));
      if (!MayBeForward(*forward->engine))
        throw Unsupported("the forward pass must be an engine without numerical notes");
    }
    Variant* variant = Add(*offers, own, forward);
    if (variant == nullptr) throw Unsupported(kRejectedConfiguration);
    variant->within_search_budget = false;
  }

  Variant* Find(const std::string& name) {
    const auto found = std::ranges::find(listing_.variants, name, &Variant::name);
    return found == listing_.variants.end() ? nullptr : &*found;
  }

  // Lists it, unless it is listed already. Null if cuDNN turns it down.
  Variant* Add(Offers& offers, const Configuration& own, const Forward& forward) {
    const std::string name = RowName(offers, own, forward);
    if (Variant* listed = Find(name)) return listed;
    const std::optional<int64_t> own_bytes = offers.WorkspaceBytes(own);
    const std::optional<int64_t> forward_bytes =
        forward && forward_ ? forward_->WorkspaceBytes(*forward) : 0;
    if (!own_bytes || !forward_bytes) return nullptr;
    Variant& variant = listing_.variants.emplace_back(own.engine->MakeVariant(own.knobs));
    variant.name = name;
    variant.workspace_bytes = std::max(*own_bytes, *forward_bytes);
    if (forward) variant.settings["forward"] = NameOf(*forward);
    if (offers.deterministic) variant.settings["deterministic"] = true;
    if (attention_)
      DeclareAttention(*attention_, problem_.dtype, *own.engine, offers.deterministic, variant);
    return &variant;
  }

  const Problem& problem_;
  const Attention* attention_;  // Null for a norm.
  const Query& query_;
  Listing& listing_;
  int64_t limit_;
  std::unique_ptr<Offers> own_;
  std::unique_ptr<Offers> forward_;
  std::unique_ptr<Offers> deterministic_;
};

}  // namespace

Listing SearchFrontendGraphs(cudnnHandle_t handle, int architecture, const Problem& problem,
                             const Query& query) {
  const bool norm = std::holds_alternative<Norm>(problem.op);
  Listing listing;
  try {
    if (query.circumstances.alignment < kFrontendAlignment) {
      throw Unsupported(fmt::format("{} an alignment of {} bytes",
                                    norm ? "the norms need" : "attention needs",
                                    kFrontendAlignment));
    }
    FrontendSearch(handle, architecture, problem, query, listing).Run();
  } catch (const Unsupported& refusal) {
    listing.unsupported.push_back({"*", refusal.what()});
  }
  // Plans that fail, rather than being declined, must not read as a GPU that has no engine.
  if (listing.variants.empty() && !listing.left_out.empty()) {
    listing.trouble = fmt::format("cuDNN could plan no {}: {}", norm ? "norm" : "attention",
                                  listing.left_out.front().reason);
  }
  return listing;
}

}  // namespace drift
