#pragma once

#include <drift/portable_order.h>
#include <sys/mman.h>

#include <array>
#include <bit>
#include <random>
#include <vector>

// Inputs for the tests of the portable library. They depend on the seed alone.
namespace drift::portable {

inline int64_t Between(std::mt19937& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

enum class Values {
  kOrdinary,   // Both signs and a few binades, so that any change of order shows.
  kTiny,       // Products and sums are subnormal in f32.
  kNearLimit,  // Sums are subnormal in f16, or overflow it.
  kSpecial,    // Ordinary, with a few zeros, subnormals, infinities and NaNs of either sign.
};

inline uint32_t Draw(std::mt19937& random, Type type, Values values, int64_t rarity) {
  const auto bits = static_cast<uint32_t>(random());
  if (values == Values::kSpecial && random() % rarity == 0) {
    const uint32_t infinity = order::Round(type, INFINITY);
    const uint32_t sign = bits & order::Round(type, -0.0F);
    return sign | std::array<uint32_t, 6>{
                      0, 1, infinity - 1, infinity, infinity + 1, infinity + 77}[bits % 6];
  }
  int64_t exponent = Between(random, -3, 1);
  if (values == Values::kTiny) exponent -= type == Type::kF16 ? 14 : 67;
  if (values == Values::kNearLimit) exponent += rarity % 2 == 0 ? -10 : 7;
  return order::Round(type, std::bit_cast<float>((bits & 0x807fffff) |
                                                 static_cast<uint32_t>(127 + exponent) << 23));
}

// Elements that touch a page that cannot be read, at one end or the other. Some are misaligned.
class FencedArray {
 public:
  FencedArray(Type type, int64_t count, std::mt19937& random, Values values = Values::kOrdinary,
              int64_t rarity = 1)
      : bytes_(count * SizeOf(type)), mapped_(((bytes_ + 2) / kPage + 3) * kPage) {
    base_ =
        static_cast<char*>(mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (base_ == MAP_FAILED ||
        mprotect(base_ + kPage, mapped_ - 2 * kPage, PROT_READ | PROT_WRITE) != 0)
      throw std::bad_alloc();
    const auto place = static_cast<int64_t>(random() % 12);
    data_ = place % 3 == 0 ? base_ + kPage : base_ + mapped_ - kPage - bytes_;
    if (place == 3 || place == 6) data_ += place / 3;
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t bits = Draw(random, type, values, rarity);
      std::memcpy(data_ + i * SizeOf(type), &bits, SizeOf(type));
    }
  }
  FencedArray(const FencedArray&) = delete;
  FencedArray& operator=(const FencedArray&) = delete;
  ~FencedArray() { munmap(base_, mapped_); }

  char* data() const { return data_; }
  std::vector<char> Bytes() const { return {data_, data_ + bytes_}; }
  void Set(const std::vector<char>& bytes) const { std::copy(bytes.begin(), bytes.end(), data_); }

 private:
  static constexpr int64_t kPage = 4096;

  int64_t bytes_, mapped_;
  char* base_;
  char* data_;
};

}  // namespace drift::portable
