// Portable attention and scatter-add against the scalar statements of their order, bit for bit.

#include <drift/portable_attention_order.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "kernels/portable/arguments.h"
#include "tests/unit/portable_machines.h"
#include "tests/unit/portable_support.h"

namespace drift::portable {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// Compares whole arrays, so also the inputs and the gaps in the outputs.
template <typename Stated, typename Run>
void ExpectTheSameBytes(const std::deque<FencedArray>& arrays, const Stated& stated,
                        const Run& run) {
  const auto all_bytes = [&] {
    std::vector<std::vector<char>> bytes;
    bytes.reserve(arrays.size());
    for (const FencedArray& array : arrays) bytes.push_back(array.Bytes());
    return bytes;
  };
  const auto before = all_bytes();
  stated();
  const auto expected = all_bytes();
  for (const Machine& machine : Machines()) {
    for (size_t i = 0; i < arrays.size(); ++i) arrays[i].Set(before[i]);
    run(machine);
    ASSERT_TRUE(all_bytes() == expected)
        << machine.kernels->lanes << " lanes, " << machine.threads << " threads";
  }
}

// Padding on either side, holes, or rows with nothing.
void FillMask(const Attention& call, char* data, int64_t rows, std::mt19937& random) {
  const Attention::Mask& mask = call.mask;
  const uint32_t minus_infinity = order::Round(mask.type, -INFINITY);
  const int64_t first = Between(random, 0, call.keys / 2);
  const bool holes = random() % 3 == 0;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t end = random() % 20 == 0 ? 0 : call.keys - Between(random, 0, call.keys / 3);
    for (int64_t key = 0; key < call.keys; ++key) {
      const bool seen = first <= key && key < end && (!holes || random() % 4 != 0);
      const int64_t at = (row * call.keys + key) * mask.key_stride;
      const uint32_t hidden = minus_infinity - random() % 2;  // Or the lowest finite value.
      if (mask.boolean) data[at] = static_cast<char>(seen ? 1 + key % 2 : 0);
      if (!mask.boolean && !seen)
        std::memcpy(data + at * SizeOf(mask.type), &hidden, SizeOf(mask.type));
    }
  }
}

// Draws everything but the sizes and the gradient.
void CheckAttention(Attention call, std::mt19937& random, bool plain = false) {
  const auto one_in = [&](int count) { return !plain && random() % count == 0; };
  call.input_type = AnyType(random);
  call.output_type = AnyType(random);
  call.scale = one_in(8) ? -0.7F : one_in(6) ? 9.0F : 0.3F;
  call.causal = one_in(2);
  call.window = one_in(3) ? Between(random, 1, call.keys + 1) : call.window;
  call.shift = one_in(5) ? Between(random, -call.keys, 5) : 0;
  std::vector<int64_t> lengths;
  for (const int64_t most : {call.keys, call.queries}) {
    for (int64_t i = 0; i < call.batch; ++i) lengths.push_back(Between(random, 0, most));
  }
  if (one_in(4)) call.key_lengths = lengths.data();
  if (one_in(4)) call.query_lengths = lengths.data() + call.batch;

  std::deque<FencedArray> arrays;
  const Values values = one_in(3)   ? Values::kSpecial
                        : one_in(8) ? Values::kTiny
                                    : Values::kOrdinary;
  const auto place = [&](auto& tensor, Type type, int64_t heads, int64_t rows, int64_t columns) {
    const int64_t pitch = columns + (one_in(3) ? 3 : 0);
    tensor.strides = one_in(2) ? Attention::Strides{rows * heads * pitch, pitch, heads * pitch}
                               : Attention::Dense(heads, rows, pitch);
    const int64_t count = rows == 0 ? 1 : call.batch * heads * rows * pitch - (pitch - columns);
    tensor.data = arrays.emplace_back(type, count, random, values, 1 + count / 2).data();
  };
  const int64_t value_width = call.value_width != 0 ? call.value_width : call.width;
  place(call.q, call.input_type, call.heads, call.queries, call.width);
  place(call.k, call.input_type, call.kv_heads, call.keys, call.width);
  place(call.v, call.input_type, call.kv_heads, call.keys, value_width);
  if (call.gradient) {
    place(call.dy, call.input_type, call.heads, call.queries, value_width);
    place(call.dq, call.output_type, call.heads, call.queries, call.width);
    place(call.dk, call.output_type, call.kv_heads, call.keys, call.width);
    place(call.dv, call.output_type, call.kv_heads, call.keys, value_width);
  } else {
    place(call.y, call.output_type, call.heads, call.queries, value_width);
  }
  if (one_in(2)) {
    const int64_t heads = one_in(2) ? call.heads : 1;
    const int64_t queries = one_in(3) ? 1 : call.queries;
    const int64_t step = one_in(5) ? 2 : 1;
    call.mask = {nullptr, Attention::Dense(heads, queries, call.keys * step), step, one_in(2),
                 AnyType(random)};
    if (heads == 1) call.mask.strides.head = 0;
    if (queries == 1) call.mask.strides.row = 0;
    const int64_t rows = call.batch * heads * queries;
    char* data = arrays.emplace_back(call.mask.type, rows * call.keys * step, random).data();
    FillMask(call, data, rows, random);
    call.mask.data = data;
  }
  SCOPED_TRACE(testing::Message() << call.queries << " by " << call.keys << ", gradient "
                                  << call.gradient);
  ExpectTheSameBytes(
      arrays, [&] { order::Attend(call); },
      [&](const Machine& machine) { AttendOn(Checked(call, Alignment::kAny), machine); });
}

TEST(PortableAttention, HasTheStatedBits) {
  // The most queries, keys and columns: tiny, decoding, a prefill, many queries, and wide heads.
  const std::array<std::array<int64_t, 3>, 5> families{
      {{9, 20, 20}, {3, 400, 40}, {40, 300, 12}, {300, 30, 12}, {9, 40, 170}}};
  std::mt19937 random(1);
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    const auto [queries, keys, width] = families[round % families.size()];
    const int64_t kv_heads = Between(random, 1, 2);
    CheckAttention({.gradient = round % 3 == 0,
                    .batch = round % 7 == 0 ? 2 : 1,
                    .heads = kv_heads * (round % 4 == 0 ? 3 : 1),
                    .kv_heads = kv_heads,
                    .queries = Between(random, 0, queries),
                    .keys = Between(random, 0, keys),
                    .width = RoundUp(Between(random, 1, width), round % 2 == 0 ? 1 : 16),
                    .value_width = round % 11 == 0 ? Between(random, 1, width) : 0},
                   random);
  }
}

TEST(PortableAttention, LongSumsHaveTheStatedBits) {
  std::mt19937 random(2);
  for (const int64_t window : {0, 4200}) {
    CheckAttention({.gradient = true, .queries = 20, .keys = 4400, .width = 4, .window = window},
                   random, true);
    CheckAttention({.gradient = true, .queries = 4400, .keys = 8, .width = 4, .window = window},
                   random, true);
  }
  CheckAttention({.queries = 2, .keys = 133000, .width = 2}, random, true);
}

// One head of kTokens tokens.
class OneSequence : public testing::Test {
 protected:
  static constexpr int64_t kTokens = 300;
  static constexpr int64_t kWidth = 32;

  static std::vector<float> Drawn(int seed) {
    std::mt19937 random(seed);
    std::vector<float> values(kTokens * kWidth);
    for (float& value : values)
      value = std::bit_cast<float>(Draw(random, Type::kF32, Values::kOrdinary, 1));
    return values;
  }

  // Those of the tokens from `first` up to `end`, with a cache that starts at token `cached`.
  Attention Chunk(int64_t cached, int64_t first, int64_t end, int64_t window,
                  std::vector<float>& y) const {
    const Attention::Strides rows{.row = kWidth};
    return {.queries = end - first,
            .keys = end - cached,
            .width = kWidth,
            .scale = 0.2F,
            .causal = true,
            .window = window,
            .q = {&q_[first * kWidth], rows},
            .k = {&k_[cached * kWidth], rows},
            .v = {&v_[cached * kWidth], rows},
            .y = {&y[first * kWidth], rows}};
  }

  std::vector<float> Prefill(int64_t window) const {
    std::vector<float> y(q_.size());
    Attend(Chunk(0, 0, kTokens, window, y));
    return y;
  }

  std::vector<float> q_ = Drawn(1), k_ = Drawn(2), v_ = Drawn(3);
};

TEST_F(OneSequence, APrefillChunksAndDecodingAgreeEvenIfTheCacheEvicts) {
  for (const int64_t window : {0, 150}) {
    for (const int64_t step : {1, 7, 100}) {
      std::vector<float> y(q_.size());
      for (int64_t first = 0; first < kTokens; first += step) {
        const int64_t cached = window == 0 ? 0 : std::max<int64_t>(0, first - window + 1);
        Attend(Chunk(cached, first, std::min(kTokens, first + step), window, y));
      }
      EXPECT_EQ(y, Prefill(window)) << window << " " << step;
    }
  }
}

TEST_F(OneSequence, MaskedNansChangeNothingWhereverTheyLie) {
  constexpr int64_t kPadding = 37;
  for (const int64_t at : {int64_t{0}, int64_t{100}, kTokens}) {
    std::vector<float> k = k_, v = v_, y(q_.size());
    for (auto* padded : {&k, &v})
      padded->insert(padded->begin() + at * kWidth, kPadding * kWidth, NAN);
    Attention call = Chunk(0, 0, kTokens, 0, y);
    call.keys += kPadding;
    std::vector<char> mask(kTokens * call.keys);
    for (int64_t query = 0; query < kTokens; ++query) {
      for (int64_t key = 0; key <= query; ++key)
        mask[query * call.keys + key + (key < at ? 0 : kPadding)] = 1;
    }
    call.causal = false;
    call.mask = {mask.data(), {.row = call.keys}};
    call.k.data = k.data();
    call.v.data = v.data();
    Attend(call);
    EXPECT_EQ(y, Prefill(0)) << at;
  }
}

TEST_F(OneSequence, BadArgumentsThrowWithTheCauseAndWriteNothing) {
  std::vector<float> y(q_.size(), 7);
  const auto refuses = [&](const char* cause, const auto& spoil) {
    Attention call = Chunk(0, 0, 4, 0, y);
    spoil(call);
    EXPECT_THAT([&] { Attend(call); }, ThrowsMessage<std::invalid_argument>(HasSubstr(cause)));
  };
  const int64_t five = 5;
  refuses("does not divide heads", [](Attention& a) { a.kv_heads = 2; });
  refuses("at most 2048 columns", [](Attention& a) { a.value_width = 2049; });
  refuses("scale must be finite", [](Attention& a) { a.scale = NAN; });
  refuses("k has a negative stride", [](Attention& a) { a.k.strides.row = -1; });
  refuses("y's strides make its rows overlap", [](Attention& a) { a.y.strides.row = kWidth - 1; });
  refuses("y is also v", [](Attention& a) { a.v.data = a.y.data; });
  refuses("dy is null", [](Attention& a) { a.gradient = true; });
  refuses("key_lengths[0] is 5", [&](Attention& a) { a.key_lengths = &five; });
  EXPECT_THAT(y, testing::Each(7));
}

TEST(PortableScatter, HasTheStatedBits) {
  // The most rows of x, columns and rows of y.
  const std::array<std::array<int64_t, 3>, 4> families{
      {{40, 200, 30}, {600, 20, 3}, {9000, 3, 2}, {300, 1, 200}}};
  std::mt19937 random(3);
  for (int round = 0; round < 80 && !HasFailure(); ++round) {
    const auto [n, width, into] = families[round % families.size()];
    Scatter call{.n = round == 0 ? 0 : Between(random, 1, n),
                 .width = Between(random, 1, width),
                 .into = Between(random, 1, into),
                 .input_type = AnyType(random),
                 .output_type = AnyType(random),
                 .wide_index = round % 3 == 0,
                 .accumulates = round % 5 < 2};
    std::deque<FencedArray> arrays;
    call.x = arrays
                 .emplace_back(call.input_type, call.n * call.width, random,
                               static_cast<Values>(random() % 4), n)
                 .data();
    call.y =
        arrays.emplace_back(call.output_type, call.into * call.width, random, Values::kSpecial, 20)
            .data();
    const int64_t size = call.wide_index ? 8 : 4;
    char* indices = arrays.emplace_back(Type::kF32, call.n * size / 4, random).data();
    for (int64_t i = 0; i < call.n; ++i) {
      const int64_t index = Between(random, 0, call.into - 1);
      std::memcpy(indices + i * size, &index, size);
    }
    call.index = indices;
    ExpectTheSameBytes(
        arrays, [&] { order::ScatterAdd(call); },
        [&](const Machine& machine) { ScatterAddOn(Checked(call, Alignment::kAny), machine); });
  }
}

TEST(PortableScatter, AnIndexOutsideYIsNamedAndNothingIsWritten) {
  const std::vector<float> x{1, 2, 4};
  std::vector<float> y{7, 7};
  std::vector<int64_t> index{1, 0, 2};
  const Scatter call{
      .n = 3, .into = 2, .x = x.data(), .index = index.data(), .y = y.data(), .accumulates = true};
  EXPECT_THAT([&] { ScatterAdd(call); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("index[2] is 2, but y has 2 rows")));
  index[2] = 1;
  ScatterAdd(call);
  EXPECT_THAT(y, testing::ElementsAre(9, 12));
}

}  // namespace
}  // namespace drift::portable
