#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace drift {

// The rows of x, sorted by the row of y that they go to, and otherwise in their own order.
class Segments {
 public:
  Segments(std::span<const int32_t> index, int64_t into)
      : starts_(into + 2), sources_(index.size()) {
    for (const int64_t row : index) longest_ = std::max(longest_, ++starts_[row + 2]);
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (int32_t source = 0; const int64_t row : index) sources_[starts_[row + 1]++] = source++;
  }

  std::span<const int32_t> Of(int64_t row) const {
    return std::span(sources_).subspan(starts_[row], starts_[row + 1] - starts_[row]);
  }
  int64_t longest() const { return longest_; }

 private:
  std::vector<int32_t> starts_;
  std::vector<int32_t> sources_;
  int32_t longest_ = 0;
};

}  // namespace drift
