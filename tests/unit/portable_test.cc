// The portable library against the scalar statement of its order, bit for bit.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <omp.h>
#include <xmmintrin.h>

#include <set>
#include <thread>

#include "kernels/portable/arguments.h"
#include "kernels/portable/cpu/worker.h"
#include "tests/unit/portable_machines.h"
#include "tests/unit/portable_support.h"

namespace drift::portable {
namespace {

using Pass = Convolution::Pass;

static_assert(kChain == kChainTerms && kSegment == kSegmentTerms);

void RunOn(const Gemm& gemm, const Machine& machine) {
  MultiplyOn(Checked(gemm, Alignment::kAny), machine);
}
void RunOn(const Convolution& conv, const Machine& machine) {
  ConvolveOn(Checked(conv, Alignment::kAny), machine);
}
void RunPlainly(const Gemm& gemm) { order::Multiply(gemm); }
void RunPlainly(const Convolution& conv) { order::Convolve(conv); }

// The gaps in the output are compared too.
template <typename Call>
void ExpectTheStatedBits(const Call& call, const FencedArray& output) {
  const std::vector<char> before = output.Bytes();
  RunPlainly(call);
  const std::vector<char> expected = output.Bytes();
  for (const Machine& machine : Machines()) {
    output.Set(before);
    RunOn(call, machine);
    EXPECT_TRUE(output.Bytes() == expected)
        << machine.kernels->lanes << " lanes, " << machine.threads << " threads";
  }
}

void CheckGemm(int64_t m, int64_t n, int64_t k, std::mt19937& random) {
  Gemm gemm{.m = m,
            .n = n,
            .k = k,
            .input_type = AnyType(random),
            .output_type = AnyType(random),
            .trans_a = random() % 2 == 0,
            .trans_b = random() % 2 == 0,
            .alpha = random() % 2 == 0 ? 1 : -0.3F,
            .beta = random() % 2 == 0 ? 0 : 1.7F,
            .batch = random() % 4 == 0 ? 2 : 1};
  // Sets the strides, and returns the elements up to the last one that is used.
  const auto lay_out = [&](int64_t rows, int64_t columns, int64_t& leading, int64_t& stride) {
    leading = columns + Between(random, 0, 1) * Between(random, 1, 9);
    stride = rows * leading + Between(random, 0, 3);
    return (gemm.batch - 1) * stride + std::max<int64_t>(0, (rows - 1) * leading + columns);
  };
  const auto values = static_cast<Values>(random() % 4);
  const int64_t rarity = 4 * k + Between(random, 1, 2);
  const FencedArray a(gemm.input_type,
                      lay_out(gemm.trans_a ? k : m, gemm.trans_a ? m : k, gemm.lda, gemm.stride_a),
                      random, values, rarity);
  const FencedArray b(gemm.input_type,
                      lay_out(gemm.trans_b ? n : k, gemm.trans_b ? k : n, gemm.ldb, gemm.stride_b),
                      random, values, rarity);
  const FencedArray c(gemm.output_type, lay_out(m, n, gemm.ldc, gemm.stride_c), random,
                      Values::kSpecial, 20);
  const FencedArray bias(gemm.output_type, n, random, Values::kSpecial, 20);
  gemm.a = a.data();
  gemm.b = b.data();
  gemm.c = c.data();
  if (random() % 3 == 0) gemm.bias = bias.data();
  if (random() % 4 == 0) gemm.stride_b = 0;
  SCOPED_TRACE(fmt::format("{}x{}x{}, transposes {} {}", m, n, k, gemm.trans_a, gemm.trans_b));
  ExpectTheStatedBits(gemm, c);
}

TEST(Portable, GemmHasTheStatedBits) {
  // The most rows, columns and terms: ragged, thin either way, deep, and empty sums.
  const std::array<std::array<int64_t, 3>, 7> families{{{20, 70, 40},
                                                        {40, 140, 300},
                                                        {13, 150, 600},
                                                        {100, 9, 300},
                                                        {3, 40, 4500},
                                                        {20, 20, 7000},
                                                        {20, 20, 0}}};
  std::mt19937 random(1);
  for (int round = 0; round < 280 && !HasFailure(); ++round) {
    const auto [most_m, most_n, most_k] = families[round % families.size()];
    const int64_t m = Between(random, 1, most_m);
    const int64_t n = RoundUp(Between(random, 1, most_n), round % 4 == 0 ? 16 : 1);
    CheckGemm(m, n, Between(random, 0, most_k), random);
  }
  for (const int64_t k : {127, 128, 129, 2047, 2048, 2049, 4096, 40000}) {
    for (const int64_t m : {2, 13}) CheckGemm(m, k > 5000 ? 3 : 17, k, random);
  }
}

Convolution RandomConvolution(int round, std::mt19937& random) {
  const auto axis = [&] {
    Convolution::Axis result{1, Between(random, 1, 4), Between(random, 0, 3), Between(random, 1, 3),
                             Between(random, 1, 2)};
    if (round % 5 == 0) result = {};
    result.input = std::max<int64_t>(
        1, result.dilation * (result.filter - 1) - 2 * result.pad + Between(random, 1, 12));
    return result;
  };
  const bool depthwise = round % 7 == 0;
  const int64_t groups = RoundUp(Between(random, 1, depthwise ? 80 : 3), round % 14 == 0 ? 16 : 1);
  const int64_t most_channels = depthwise ? 1 : round % 4 == 0 ? 20 : 4;
  return {static_cast<Pass>(round % 3),
          Between(random, 1, 3),
          groups * Between(random, 1, most_channels),
          groups * Between(random, 1, most_channels),
          groups,
          axis(),
          axis(),
          random() % 2 == 0,
          AnyType(random),
          AnyType(random)};
}

void CheckConvolution(Convolution conv, std::mt19937& random) {
  const int64_t x = conv.n * conv.c * conv.height.input * conv.width.input;
  const int64_t w = conv.k * conv.c / conv.groups * conv.height.filter * conv.width.filter;
  const int64_t y = conv.n * conv.k * conv.height.Output() * conv.width.Output();
  const auto pass = static_cast<size_t>(conv.pass);
  const auto values = static_cast<Values>(random() % 4);
  const FencedArray first(conv.input_type, std::array{x, y, x}[pass], random, values, 301);
  const FencedArray second(conv.input_type, std::array{w, w, y}[pass], random, values, 301);
  const FencedArray output(conv.output_type, std::array{y, x, w}[pass], random);
  conv.first = first.data();
  conv.second = second.data();
  conv.output = output.data();
  SCOPED_TRACE(
      fmt::format("pass {}, channels last {}, sizes {} {} {}", pass, conv.channels_last, x, w, y));
  ExpectTheStatedBits(conv, output);
}

TEST(Portable, ConvolutionsHaveTheStatedBits) {
  std::mt19937 random(2);
  for (int round = 0; round < 300 && !HasFailure(); ++round)
    CheckConvolution(RandomConvolution(round, random), random);
  // Segments that end within a channel, or within an image.
  const Convolution::Axis small{4, 3, 1};
  const Convolution::Axis large{27, 3, 1};
  for (const bool channels_last : {false, true}) {
    CheckConvolution({Pass::kForward, 2, 470, 3, 1, small, small, channels_last}, random);
    CheckConvolution({Pass::kDataGradient, 2, 3, 470, 1, small, small, channels_last}, random);
    CheckConvolution({Pass::kWeightGradient, 6, 4, 3, 1, large, large, channels_last}, random);
    CheckConvolution({Pass::kWeightGradient, 3, 4, 18, 1, {27}, {27}, channels_last}, random);
    // Strides across chains and segments, several panels, a 1x1 filter that is a GEMM, and a filter
    // longer than a segment.
    const Convolution::Axis strided{5, 3, 1, 2};
    for (const Pass pass : {Pass::kForward, Pass::kDataGradient, Pass::kWeightGradient}) {
      CheckConvolution({pass, 1, 3, 250, 1, strided, strided, channels_last}, random);
      CheckConvolution({pass, 1, 70, 70, 1, strided, {3, 1, 0, 2}, channels_last}, random);
      CheckConvolution({pass, 2, 40, 2, 1, {9, 3, 1}, {11, 3, 2, 1, 2}, channels_last}, random);
      CheckConvolution({pass, 2, 4, 64, 2, {9, 3, 1, 2}, {40, 5, 2, 3}, channels_last}, random);
      for (int draw = 0; draw < 4; ++draw)
        CheckConvolution({pass, 3, 80, 80, 80, {14, 3, 1, 2}, {15, 3, 1, 2}, channels_last},
                         random);
      CheckConvolution({pass, 2, 7, 9, 1, {13}, {11}, channels_last}, random);
      CheckConvolution({pass, 1, 2, 2, 2, {}, {2200, 2150, 0, 3}, channels_last}, random);
      CheckConvolution({pass, 4, 3, 3, 3, large, large, channels_last}, random);
    }
  }
}

// The sum of 2^24 and ones at the given places. A one is lost if it meets 2^24 alone.
float SumWithOnesAt(std::initializer_list<int> places) {
  std::vector<float> a(3 * kSegmentTerms);
  const std::vector<float> b(a.size(), 1);
  a[0] = 0x1p24;
  for (const int place : places) a[place] = 1;
  float c = 0;
  Multiply({.m = 1, .n = 1, .k = std::ssize(a), .a = a.data(), .b = b.data(), .c = &c});
  return c - 0x1p24F;
}

TEST(Portable, ChainsAndSegmentsEndWhereTheManualSays) {
  EXPECT_EQ(SumWithOnesAt({126, 127}), 0);
  EXPECT_EQ(SumWithOnesAt({128, 255}), 2);
  EXPECT_EQ(SumWithOnesAt({255, 256}), 0);
  EXPECT_EQ(SumWithOnesAt({1919, 2047}), 0);
  EXPECT_EQ(SumWithOnesAt({2048, 4095}), 2);
  EXPECT_EQ(SumWithOnesAt({4095, 4096}), 0);
}

// Products a hair away from half a unit of c, normal or subnormal. In f64 the hair is lost, and a
// second rounding then goes the wrong way half the time.
TEST(Portable, MultiplyAddRoundsOnce) {
  std::mt19937 random(3);
  const auto sign = [&] { return random() % 2 == 0 ? 1.0F : -1.0F; };
  int harmed = 0;
  for (int round = 0; round < 4000; ++round) {
    const auto exponent = static_cast<int>(round % 2 == 0 ? Between(random, -149, 104) : -149);
    const int64_t units =
        round % 16 < 2 ? 0xffffff >> round % 2
                       : Between(random, 1 << 23, 0xffffff) >> round % 2 * Between(random, 1, 12);
    const float c = sign() * std::ldexp(static_cast<float>(units), exponent);
    // (1 + e)(1 - e) is just below 1, and (1 + e)(1 - e + e^2) is just above.
    const float e =
        round % 3 == 0 ? 0x1p-11F : 0x1p-23F * static_cast<float>(Between(random, 1, 99));
    const float x = sign() * std::ldexp(1 + e, exponent / 2);
    const float y = std::ldexp(1 - e + (round % 3 == 0 ? e * e : 0), exponent - 1 - exponent / 2);
    const float expected = std::fma(x, y, c);
    harmed += static_cast<float>(double{x} * y + c) != expected ? 1 : 0;
    for (const Isa isa : Isas()) {
      const std::array a{c, x};
      const std::array b{1.0F, y};
      float result = 0;
      Multiply({.m = 1, .n = 1, .k = 2, .a = a.data(), .b = b.data(), .c = &result}, {1, isa});
      ASSERT_EQ(result, expected) << std::hexfloat << x << " * " << y << " + " << c;
    }
  }
  EXPECT_GT(harmed, 1000);
}

// Every 16-bit value is read, and written after a scaling that makes ties and near ties.
TEST(Portable, ConvertsEverySixteenBitValue) {
  std::mt19937 random(4);
  for (const Type type : {Type::kF16, Type::kBf16}) {
    std::vector<uint16_t> all(65536);
    for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<uint16_t>(i);
    const uint32_t one = order::Round(type, 1);
    for (const auto& [output_type, alpha] :
         {std::pair{Type::kF32, 1.0F}, {type, 1.5F}, {type, 0x1.800002p-1F}, {type, -0.5F}}) {
      const FencedArray c(output_type, 65536, random);
      ExpectTheStatedBits(Gemm{.m = 1,
                               .n = 65536,
                               .k = 1,
                               .input_type = type,
                               .output_type = output_type,
                               .a = &one,
                               .b = all.data(),
                               .c = c.data(),
                               .alpha = alpha},
                          c);
    }
  }
}

// As weights mapped from a file may.
TEST(Portable, TensorsMayStartAtAnyByte) {
  const std::array values{2.0F, 3.0F};
  alignas(float) std::array<char, 16> bytes{};
  std::memcpy(&bytes[1], values.data(), sizeof(values));
  const Gemm gemm{.m = 1, .n = 1, .k = 2, .a = &bytes[1], .b = &bytes[1], .c = &bytes[11]};
  Multiply(gemm);
  EXPECT_EQ(order::Load(Type::kF32, gemm.c, 0), 13);
  EXPECT_THAT(
      [&] { Checked(gemm, Alignment::kElement); },
      testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("a is not aligned")));
}

TEST(Portable, ZerosAndNansHaveTheirStatedBits) {
  const auto bits = [](float a, float b, float alpha, Type type) {
    std::set<uint32_t> seen;
    for (const Isa isa : Isas()) {
      uint32_t c = 0;
      Multiply(
          {.m = 1, .n = 1, .k = 1, .output_type = type, .a = &a, .b = &b, .c = &c, .alpha = alpha},
          {1, isa});
      seen.insert(c);
    }
    return seen;
  };
  using testing::ElementsAre;
  EXPECT_THAT(bits(-1e-30F, 1e-30F, 1, Type::kF32), ElementsAre(0));  // The chain is -0.
  EXPECT_THAT(bits(0, 1, -1, Type::kF32), ElementsAre(0x80000000));
  EXPECT_THAT(bits(-1e-30F, 1, 1, Type::kF16), ElementsAre(0x8000));
  EXPECT_THAT(bits(INFINITY, 0, 1, Type::kF32), ElementsAre(0x7fc00000));
  EXPECT_THAT(bits(-std::nanf("123"), 1, 1, Type::kF16), ElementsAre(0x7e00));
  EXPECT_THAT(bits(INFINITY, 1, 0, Type::kBf16), ElementsAre(0x7fc0));
}

TEST(Portable, RowZeroIsTheSameAtEveryHeight) {
  constexpr int64_t kN = 70;
  constexpr int64_t kK = 2200;
  std::mt19937 random(5);
  const FencedArray a(Type::kF32, 600 * kK, random);
  const FencedArray b(Type::kF32, kN * kK, random);
  for (const bool trans_b : {false, true}) {
    std::set<std::vector<float>> rows;
    for (int64_t m = 1; m <= 600; m += m < 40 ? 1 : 280) {
      std::vector<float> c(m * kN);
      Multiply({.m = m,
                .n = kN,
                .k = kK,
                .a = a.data(),
                .b = b.data(),
                .trans_b = trans_b,
                .c = c.data()});
      rows.emplace(c.begin(), c.begin() + kN);
    }
    EXPECT_EQ(rows.size(), 1);
  }
}

TEST(Portable, IgnoresAndKeepsEveryThreadsFloatingPointMode) {
  // Flush to zero, treat subnormals as zero, round upwards, and trap on everything.
  constexpr unsigned kHostile = 0x8000 | 0x0040 | _MM_ROUND_UP;
  std::mt19937 random(6);
  for (const int64_t k : {300, 9000}) {
    const FencedArray a(Type::kF32, 24 * k, random, Values::kTiny);
    const FencedArray b(Type::kF32, 16 * k, random, Values::kTiny);
    const FencedArray c(Type::kF32, int64_t{24} * 16, random);
    const Gemm gemm{
        .m = 24, .n = 16, .k = k, .a = a.data(), .b = b.data(), .c = c.data(), .beta = 0x1p-140F};
    const std::vector<char> before = c.Bytes();
    order::Multiply(gemm);
    const std::vector<char> expected = c.Bytes();
    for (const Machine& machine : Machines()) {
      c.Set(before);
      bool kept = true;
#pragma omp parallel num_threads(machine.threads)
      _mm_setcsr(kHostile);
      RunOn(gemm, machine);
#pragma omp parallel num_threads(machine.threads) reduction(&& : kept)
      {
        kept = _mm_getcsr() == kHostile;
        _mm_setcsr(_MM_MASK_MASK);
      }
      EXPECT_TRUE(kept);
      EXPECT_TRUE(c.Bytes() == expected)
          << machine.kernels->lanes << " lanes, " << machine.threads << " threads";
    }
  }
}

// A new thread has no OpenMP team yet, so the library's call starts it.
TEST(Portable, ThreadsThatItStartsInheritTheCallersMode) {
  std::thread([] {
    constexpr unsigned kFlushToZero = 0x8000;
    _mm_setcsr(_mm_getcsr() | kFlushToZero);
    const std::vector<float> ones(size_t{512} * 512, 1);
    std::vector<float> c(ones.size());
    Multiply({.m = 512, .n = 512, .k = 512, .a = ones.data(), .b = ones.data(), .c = c.data()},
             {.threads = 2});
#pragma omp parallel num_threads(2)
    EXPECT_NE(_mm_getcsr() & kFlushToZero, 0U);
  }).join();
}

TEST(Portable, ThreadsOfAParallelRegionMayEachCallIt) {
  constexpr int64_t kSide = 24;
  constexpr int64_t kK = 5000;
  std::mt19937 random(7);
  const FencedArray a(Type::kF32, kSide * kK, random);
  std::vector<std::vector<float>> results(4, std::vector<float>(kSide * kSide));
  Gemm gemm{.m = kSide, .n = kSide, .k = kK, .a = a.data(), .b = a.data(), .c = results[3].data()};
  order::Multiply(gemm);
#pragma omp parallel for num_threads(3) firstprivate(gemm)
  for (int i = 0; i < 3; ++i) {
    gemm.c = results[i].data();
    // The second kind asks for threads that OpenMP will not give.
    i == 0 ? Multiply(gemm, {.threads = 2}) : RunOn(gemm, Machines().back());
  }
  EXPECT_THAT(results, testing::Each(results[3]));
}

TEST(Portable, ScratchMemoryIsBoundedAtAnySize) {
  std::mt19937 random(8);
  const auto size = [&] { return Between(random, 1, int64_t{1} << Between(random, 0, 24)); };
  for (int round = 0; round < 5000; ++round) {
    Machine machine = MachineFor({1 + round % 7, static_cast<Isa>(round % 3)});
    machine.block_floats = int64_t{1} << Between(random, 15, 18);
    const auto matrix = [&] {
      return Matrix{nullptr, AnyType(random), 0, size(), random() % 2 == 0};
    };
    const Product product{{1, size(), size(), size()}, matrix(), matrix(), {}, 0};
    const int64_t floats =
        Worker::ScratchFloats(product, ScheduleFor(product, machine), *machine.kernels);
    // The manual's 16 MiB also covers segments that wait to be added, and rounding up to huge
    // pages.
    ASSERT_LT(floats * sizeof(float), 12 << 20);
  }
}

TEST(Portable, BadArgumentsThrowWithTheCauseAndWriteNothing) {
  const std::vector<float> input(64, 1);
  std::vector<float> output(64, 7);
  const Gemm gemm{.m = 2, .n = 3, .k = 4, .a = input.data(), .b = input.data(), .c = output.data()};
  const Convolution conv{
      .c = 2, .k = 2, .first = input.data(), .second = input.data(), .output = output.data()};
  const auto refuses = [](const char* cause, auto call, const auto& spoil) {
    spoil(call);
    const auto run = [&] {
      if constexpr (std::is_same_v<decltype(call), Gemm>) {
        Multiply(call);
      } else {
        Convolve(call);
      }
    };
    EXPECT_THAT(run, testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(cause)));
  };
  refuses("m is -1", gemm, [](Gemm& g) { g.m = -1; });
  refuses("lda is 3, but must be at least 4", gemm, [](Gemm& g) { g.lda = 3; });
  refuses("ldb is 3, but must be at least 4", gemm, [](Gemm& g) { g.ldb = 3, g.trans_b = true; });
  refuses("too large", gemm, [](Gemm& g) { g.m = g.k = int64_t{1} << 40; });
  refuses("b is null", gemm, [](Gemm& g) { g.b = nullptr; });
  refuses("outputs overlap", gemm, [](Gemm& g) { g.batch = 2, g.stride_c = 5; });
  refuses("also an input", gemm, [](Gemm& g) { g.a = g.c; });
  refuses("output_type", gemm, [](Gemm& g) { g.output_type = static_cast<Type>(3); });
  refuses("does not divide", conv, [](Convolution& c) { c.groups = 3; });
  refuses("width.stride is 0", conv, [](Convolution& c) { c.width.stride = 0; });
  refuses("height exceeds", conv, [](Convolution& c) { c.height.filter = 2; });
  refuses("with its padding", conv, [](Convolution& c) { c.width.pad = 1 << 30; });
  refuses("second is null", conv, [](Convolution& c) { c.second = nullptr; });
  EXPECT_THROW(Multiply(gemm, {.threads = -1}), std::invalid_argument);
  Multiply({.m = 0, .n = 3, .k = 4});
  EXPECT_THAT(output, testing::Each(7));
}

}  // namespace
}  // namespace drift::portable
