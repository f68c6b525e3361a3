#include "reference/ops/attention/attention_recuts.h"

#include <fmt/format.h>

#include <set>

namespace drift {
namespace {

// Each costs a call when it is decoded alone.
constexpr int64_t kMostDecodedTokens = 8;
// A longer prefill is run only if the problem is one, or the user asks.
constexpr int64_t kLongestUsualPrefill = 1024;

Overlap WithQueriesFrom(const Problem& problem, int64_t first) {
  Overlap part{problem};
  for (const char* name : {"q", "y", "dy", "dq"}) part.shifts[name] = {first, 0};
  return part;
}

// The calls go back from the last token, each with the keys that its own last query sees.
std::vector<Overlap> InChunks(const Problem& subject, int64_t chunk) {
  const auto& tokens = std::get<Attention>(subject.op);
  std::vector<Overlap> calls;
  for (int64_t end = tokens.queries; end > 0 && chunk <= tokens.keys; end -= chunk) {
    Problem call = subject;
    auto& attention = std::get<Attention>(call.op);
    if (tokens.causal) attention.keys -= tokens.queries - end;
    attention.queries = std::min(chunk, attention.keys);
    // A lone query needs no mask, and its prefill does.
    attention.causal |= tokens.queries == 1 && chunk > 1;
    calls.push_back(WithQueriesFrom(call, end - attention.queries));
  }
  return calls;
}

Recut Decoding(const Problem& sequence) {
  const auto& whole = std::get<Attention>(sequence.op);
  Problem subject = sequence;
  const int64_t tokens = std::min(whole.queries, kMostDecodedTokens);
  std::get<Attention>(subject.op).queries = tokens;
  std::set<int64_t> usual{1, 2, 16, 128, whole.queries};
  if (whole.keys <= kLongestUsualPrefill) usual.insert(whole.keys);
  return {"decode",
          fmt::format("the queries in a call, from 1 alone from the cache to {} in a prefill. The "
                      "last {} compared",
                      whole.keys, tokens == 1 ? "token is" : fmt::format("{} tokens are", tokens)),
          WithQueriesFrom(subject, whole.queries - tokens),
          {usual.begin(), usual.upper_bound(whole.keys)},
          [subject](int64_t chunk) { return InChunks(subject, chunk); }};
}

// In tensors of `keys` positions, as the first of sequences with these lengths.
std::vector<Overlap> InBatch(Problem problem, int64_t keys, const std::vector<int64_t>& lengths) {
  auto& attention = std::get<Attention>(problem.op);
  if (attention.queries == attention.keys) attention.queries = keys;
  attention.keys = keys;
  attention.batch = std::ssize(lengths);
  if (std::ranges::min(lengths) < keys) attention.lengths = lengths;
  return {{problem}};
}

}  // namespace

std::vector<Recut> AttentionRecuts(const Problem& problem) {
  const auto& given = std::get<Attention>(problem.op);
  Problem sequence = problem;
  auto& first = std::get<Attention>(sequence.op);
  first.batch = 1;
  first.queries = given.QueriesOf(0);
  first.keys = given.KeysOf(0);
  first.lengths = first.query_lengths = {};
  const int64_t keys = first.keys;
  if (first.queries < 1 || first.queries > keys) return {};

  const std::set<int64_t> neighbours{1, keys, 2 * keys, (first.queries == keys ? 2 : 4) * keys};
  std::vector<Recut> recuts{
      {"padding",
       "the positions after the first sequence's end",
       {sequence},
       {0, 1, 7, 64, 512},
       [=](int64_t padding) { return InBatch(sequence, keys + padding, {keys}); }},
      {"neighbours",
       "the length of a second sequence in the batch",
       {sequence},
       {neighbours.begin(), neighbours.end()},
       [=](int64_t length) {
         return InBatch(sequence, std::max(keys, length), {keys, length});
       }}};
  // Without a causal mask, a window reaches keys that no cache would hold yet.
  if (first.causal || first.window == 0 || first.queries == 1)
    recuts.insert(recuts.begin(), Decoding(sequence));
  return recuts;
}

}  // namespace drift
