#include "bench/import/in_use.h"

#include "bench/import/scan.h"
#include "reference/units.h"

namespace drift {
namespace {

// Only a back end that searches has variants that it does not list.
bool IsConfiguration(const std::string& name) {
  return name.starts_with("algo:") || name.starts_with("engine:");
}

// A mode is a permission, so a kernel may be more precise than was asked for. One that is less so
// is another kernel, which has the logged number on this GPU.
bool IsAsPrecise(std::string_view spelling, std::string_view logged) {
  return std::ranges::all_of(
      std::array{"/tf32", "/fast_f16", "/fast_bf16", "/acc_f16"},
      [&](const char* tag) { return !Contains(spelling, tag) || Contains(logged, tag); });
}

// A program may hand cuBLAS a workspace of any size, and the back end lists only the usual ones.
void AddWithWorkspace(const std::string& logged, std::vector<Variant>& variants) {
  const std::string_view size = TextAfter(logged, "/ws:");
  const auto plain =
      std::ranges::find(variants, logged.substr(0, logged.find("/ws:")), &Variant::name);
  const std::optional<uint32_t> count =
      NumberIn<uint32_t>(size.substr(0, size.find_first_of("KMB")));
  if (!count || plain == variants.end()) return;
  const int64_t bytes = int64_t{*count} << (size.ends_with("MiB")   ? 20
                                            : size.ends_with("KiB") ? 10
                                                                    : 0);
  if (ExactBytesText(bytes) != size) return;
  Variant variant = *plain;
  variant.name = logged;
  variant.workspace_bytes = bytes;
  variant.is_default = false;
  variant.picks.clear();
  variants.insert(plain + 1, std::move(variant));
}

}  // namespace

bool IsPlainCpuCall(const std::string& logged) {
  return (logged.starts_with("mkl/") || logged.starts_with("onednn/")) &&
         !Contains(logged, "/fpmath:");
}

bool IsLoggedVariant(const std::string& variant, const std::string& logged) {
  Words parts = SplitAt(variant, '/');
  // In cuDNN's legacy API, the math type and the GPU decide these two.
  const bool legacy = parts[0] == "legacy";
  std::erase_if(parts, [&](std::string_view part) {
    return part.starts_with("threads:") || part == "reorder" || part == "cuda" ||
           (legacy && (part == "tf32" || part == "fast_f16"));
  });
  return parts == SplitAt(logged, '/');
}

std::string IncludeLoggedVariant(std::string logged, Listing& listing,
                                 const std::function<Listing(const std::string&)>& list_named) {
  const auto matches = [&](const Variant& variant) {
    return IsLoggedVariant(variant.name, logged);
  };
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (!IsConfiguration(logged) || std::ranges::any_of(listing.variants, matches)) break;
    Listing named = list_named(logged);
    if (const auto found = std::ranges::find_if(named.variants, matches);
        found != named.variants.end()) {
      listing.variants.insert(listing.variants.begin(), std::move(*found));
      break;
    }
    const auto refusal = std::ranges::find(named.unsupported, logged, &Omission::variant);
    if (refusal == named.unsupported.end()) break;
    const std::string_view spelling = TextAfter(refusal->reason, "is spelled ");
    if (spelling.empty()) listing.unsupported.push_back(*refusal);
    if (spelling.empty() || !IsAsPrecise(spelling, logged)) break;
    logged = spelling;
  }
  if (std::ranges::none_of(listing.variants, matches)) AddWithWorkspace(logged, listing.variants);
  for (Variant& variant : listing.variants) {
    if (matches(variant)) variant.within_search_budget = variant.on_request = false;
  }
  return logged;
}

}  // namespace drift
