// The one mapping between a Row and the result file.
#include <climits>

#include "bench/row/row.h"

namespace drift {

void Map(Mapper& map, Pick& pick);
void Map(Mapper& map, DeviceMemory& memory);
void Map(Mapper& map, Stall& stall);
void Map(Mapper& map, OutputVerdict& output);
void Map(Mapper& map, Conditions& conditions);

namespace {

constexpr std::array kFormats{kF64, kF32, kShortF32, kTf32, kF16, kBf16, kE4m3, kE5m2};

void MapFormat(Mapper& map, const char* key, std::optional<Format>& format) {
  std::string name(format.value_or(kF32).name);
  if (!map.Nullable(format.has_value(), key, name)) return;
  const auto* found = std::ranges::find(kFormats, name, &Format::name);
  if (found == kFormats.end()) throw std::invalid_argument(Json(name).dump() + " is not known");
  format = *found;
}

void MapCount(Mapper& map, const char* key, int& count) {
  int64_t wide = count;
  map.Nullable(count > 0, key, wide);
  if (wide < 0 || wide > INT_MAX) throw std::invalid_argument(std::string(key) + " is not a count");
  count = static_cast<int>(wide);
}

void MapDeclared(Mapper& map, Variant& variant) {
  Arithmetic& arithmetic = variant.arithmetic;
  for (const auto& [key, field] :
       {std::pair{"input", &arithmetic.input}, {"accumulator", &arithmetic.accumulator}}) {
    std::optional format = *field;
    MapFormat(map, key, format);
    *field = format.value_or(*field);
  }
  MapFormat(map, "partial_sums", arithmetic.partial_sums);
  MapCount(map, "partial_count", arithmetic.partial_count);
  map("truncates", arithmetic.truncates);
  map("flushes_subnormals", arithmetic.flushes_subnormals);
  MapCount(map, "pieces_per_product", arithmetic.pieces_per_product);
  MapCount(map, "output_roundings", arithmetic.output_roundings);
  map.Word("transform", arithmetic.transform, {"none", "winograd", "fft"});
  MapCount(map, "winograd_tile", arithmetic.winograd_tile);
  map.Nullable(!variant.same_bits.empty(), "same_bits", variant.same_bits);
  map("repeatable", variant.declared_repeatable);
}

void MapErrors(Mapper& map, Errors& errors) {
  map("max_rel_err", errors.max_relative);
  map("max_scaled_err", errors.max_scaled);
  map("l2_rel_err", errors.l2_relative);
  map("max_abs_err", errors.max_absolute);
  map("non_finite", errors.non_finite);
  map.Nullable(errors.max_absolute.has_value(), "broken_zeros", errors.broken_zeros);
}

void MapLimit(Mapper& map, Row& row) {
  enum Result { kUnclear, kExceeded, kOverflow, kWithin, kNone };
  Verdict& verdict = row.verdict;
  Result result = row.status == Status::kUnclear     ? kUnclear
                  : verdict.beyond_limit             ? kExceeded
                  : verdict.overflowed > 0           ? kOverflow
                  : verdict.limit || row.is_observed ? kWithin
                                                     : kNone;
  map.Word("result", result, {"unclear", "exceeded", "overflow", "within", "none"});
  verdict.beyond_limit = result == kExceeded;
  verdict.overflowed = result == kOverflow ? 1 : 0;
  Limit limit = verdict.limit.value_or(Limit());
  map.Nullable(verdict.limit.has_value(), "scaled", limit.relative);
  if (map.Nullable(verdict.limit.has_value(), "absolute", limit.absolute)) verdict.limit = limit;
}

void MapVerdict(Mapper& map, Row& row) {
  Verdict& verdict = row.verdict;
  map.Blanking(!map.Nullable(!verdict.digest.empty(), "digest", verdict.digest), [&] {
    MapErrors(map, verdict.errors);
    map("worst_max_rel_err", verdict.worst_max_relative);
    map("runs", verdict.runs);
    map("distinct", verdict.distinct);
    map.Object("limit", [&](Mapper& limit) { MapLimit(limit, row); });
    map("exact_probes", verdict.exact_probes);
    map("exact_probe_coverage", verdict.probe_coverage);
    map("input_bits", verdict.input_bits);
    map("input_bits_visible", verdict.visible_bits);
    map("sample", verdict.sample);
  });
  map.If(verdict.stall.has_value(), "stall", verdict.stall);
  Json outputs = Json::object();
  for (const OutputVerdict& output : verdict.outputs) outputs[output.name] = Mapper::Encode(output);
  if (map.If(outputs.size() > 1, "outputs", outputs) && map.reading()) {
    for (const auto& item : outputs.items()) {
      Mapper::Decode(item.value(), verdict.outputs.emplace_back());
      verdict.outputs.back().name = item.key();
    }
  }
  std::string file = verdict.outputs.empty() ? "" : verdict.outputs.front().file;
  if (map.IfSet("output_file", file) && verdict.outputs.empty())
    verdict.outputs.emplace_back().file = file;
}

// The keys that are the same in all of a row's entries.
void MapShared(Mapper& map, Row& row) {
  constexpr int kObserved = 3;
  Variant& variant = row.variant;
  map("problem", row.problem);
  map("backend", row.backend);
  map("variant", variant.name);
  map.Word("device", row.on_gpu, {"cpu", "gpu"});
  int source = row.is_observed ? kObserved : static_cast<int>(row.source);
  map.Word("source", source, {"measured", "modelled", "simulated", "observed"});
  row.is_observed = source == kObserved;
  row.source = row.is_observed ? Source::kModelled : static_cast<Source>(source);
  map.Word("status", row.status, {"ok", "wrong", "failed", "unclear"});
  map("message", row.message);
  map.Derived("error_occurred", true, row.status == Status::kFailed);
  map.Derived("error_message", row.message, row.status == Status::kFailed);
  map.IfSet("rerun", row.rerun);
  map("is_default", variant.is_default);
  map("is_reference", row.is_reference);
  map.IfSet("teaching", row.is_teaching);
  map.IfSet("framework", row.is_framework);
  map.IfSet("in_use", row.in_use);
  map("device_memory", row.memory);
  map("workspace_bytes", variant.workspace_bytes);
  map("input_digest", row.input_digest);
  map.IfSet("input_files", row.input_files);
  MapVerdict(map, row);
  map.Derived("contends", row.Contends());
  map.Derived("repeated", row.Repeated());
  map("settings", variant.settings);
  map.Object("declared", [&](Mapper& declared) { MapDeclared(declared, variant); });
  map.Derived("breaks_declaration", row.BreaksDeclaration());
  map("picked_for", variant.picks);
  map.IfSet("unsplit_variant", variant.unsplit_name);
  ModelLabel model = variant.model.value_or(ModelLabel{"", Evidence::kAssumed});
  if (!map.If(variant.model.has_value(), "modelled_card", model.card)) return;
  map.Word("evidence", model.evidence, {"captures", "published", "assumed"});
  variant.model = model;
}

void MapTime(Mapper& map, const char* key, double& seconds, double scale, bool is_known = true) {
  double stored = seconds * scale;
  map.Nullable(is_known, key, stored);
  seconds = stored / scale;
}

void MapSpread(Mapper& map, Spread& spread, double scale) {
  map("samples", spread.samples);
  map("calls_per_sample", spread.calls_per_sample);
  MapTime(map, "min", spread.min, scale);
  MapTime(map, "median", spread.median, scale);
  MapTime(map, "max", spread.max, scale);
  MapTime(map, "stddev", spread.stddev, scale, spread.samples > 1);
}

// Google Benchmark's keys, in its order, and ours that depend on the timing.
void MapTiming(Mapper& map, const Json& entry, Row& row, Timing& timing, size_t index) {
  map.Derived("name",
              row.FullName() + (timing.aggregate_name.empty() ? "" : "_" + timing.aggregate_name));
  map("family_index", row.family_index);
  map.Derived("per_family_instance_index", 0);
  map.Derived("run_name", row.FullName());
  map.Derived("run_type", timing.aggregate_name.empty() ? "iteration" : "aggregate");
  map("repetitions", row.repetitions);
  map.Derived("repetition_index", index, timing.aggregate_name.empty());
  map.Derived("threads", 1);
  if (map.IfSet("aggregate_name", timing.aggregate_name))
    map.Word("aggregate_unit", timing.is_fraction, {"time", "percentage"});
  map("iterations", timing.iterations);
  map("time_unit", row.time_unit);
  const std::map<std::string, double> per_second{{"ns", 1e9}, {"us", 1e6}, {"ms", 1e3}, {"s", 1}};
  const double scale = timing.is_fraction ? 1 : per_second.at(row.time_unit);
  // As Google Benchmark writes a row without a time, so that its tools cannot take the host's cost
  // for a card's.
  const bool skipped = row.source != Source::kMeasured && row.status != Status::kFailed;
  double none = 0;
  MapTime(map, "real_time", skipped ? none : timing.real_seconds, scale);
  MapTime(map, "cpu_time",
          skipped || !std::isfinite(timing.cpu_seconds) ? none : timing.cpu_seconds, scale);
  map.Derived("skipped", true, skipped);
  map.Derived("skip_message", std::string(row.SourceName()) + ", so it has no time", skipped);
  map.If(skipped && !timing.is_fraction, "host_seconds", timing.real_seconds);
  map("gflops", timing.gflops);
  map.IfSet("gbytes_per_second", timing.gbytes_per_second);
  map.Blanking(map.reading() ? entry.at("spread").is_null() : timing.spread.samples == 0, [&] {
    map.Object("spread", [&](Mapper& spread) { MapSpread(spread, timing.spread, scale); });
  });
  timing.has_conditions = map.Nullable(timing.has_conditions, "gpu_timing", timing.conditions);
  map.IfSet("disturbed", timing.disturbed);
  map.IfSet("counters", timing.counters);
}

}  // namespace

void Map(Mapper& map, Pick& pick) {
  map("request", pick.request);
  map("workspace_limit", pick.workspace_limit);
}

void Map(Mapper& map, DeviceMemory& memory) {
  map("variant_bytes", memory.variant_bytes);
  map("peak_bytes", memory.peak_bytes);
}

void Map(Mapper& map, Stall& stall) {
  map("format", stall.format);
  map("terms", stall.terms);
  map("value", stall.value);
  map("answer", stall.answer);
}

void Map(Mapper& map, OutputVerdict& output) {
  MapErrors(map, output.errors);
  map("digest", output.digest);
  map("distinct", output.distinct);
  map.IfSet("output_file", output.file);
}

void Map(Mapper& map, Conditions& conditions) {
  map.Word("cache", conditions.cold_cache, {"hot", "cold"});
  map("launch_latency_excluded", conditions.launch_latency_excluded);
  conditions.throttling_known = map.Nullable(conditions.throttling_known, "throttled_discarded",
                                             conditions.throttled_discarded);
  map.Nullable(conditions.throttling_known, "throttled_kept", conditions.throttled_kept);
  map("min_sm_clock_mhz", conditions.min_clock_mhz);
}

Json RowToJson(const Row& row) {
  Row copy = row;
  Json shared = Json::object();
  Mapper map(shared, false);
  MapShared(map, copy);
  shared.update(row.parts);
  Json entries = Json::array();
  for (Timing& timing : copy.timings) {
    Json entry = Json::object();
    Mapper own(entry, false);
    MapTiming(own, entry, copy, timing, entries.size());
    entry.update(shared);
    entries.push_back(std::move(entry));
  }
  return entries;
}

Row RowFromJson(const Json& entries) {
  Row row;
  row.parts = entries.at(0);
  Mapper map(row.parts, true);
  MapShared(map, row);
  MapTiming(map, row.parts, row, row.timings.emplace_back(), 0);
  for (size_t i = 1; i < entries.size(); ++i) {
    Json entry = entries[i];
    Mapper own(entry, true);
    MapTiming(own, entry, row, row.timings.emplace_back(), i);
  }
  return row;
}

}  // namespace drift
