// The portable softmax and norms against the scalar statement of their order, bit for bit, and that
// statement against f64.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <xmmintrin.h>

#include <deque>
#include <thread>

#include "kernels/portable/arguments.h"
#include "kernels/portable/cpu/product.h"
#include "tests/unit/portable_rows_support.h"

namespace drift::portable {
namespace {

static_assert(kRowLanes == kRowLaneCount && kRowSegment == kRowSegmentTerms);

// For each instruction set: this machine, and ones that share out even the smallest problem.
std::vector<Machine> RowMachines() {
  std::vector<Machine> machines;
  for (const Isa isa : {Isa::kSse2, Isa::kAvx2, Isa::kAvx512}) {
    if (IsaInUse({.isa_cap = isa}) != isa) continue;
    const Machine real = MachineFor({1, isa});
    machines.push_back(real);
    machines.push_back({real.kernels, 2, real.block_floats, real.job_side, 1, 200});
  }
  machines.push_back({machines.back().kernels, 1, 1});
  machines.push_back({machines.back().kernels, 3, 1, 1, 1});
  return machines;
}

void ExpectStatedBits(const RowCase& test, std::mt19937& random) {
  const RowTensors before(test, random);
  const RowTensors stated = before.Stated();
  std::deque<FencedArray> arrays;
  RowTensors::Pointers at;
  for (size_t t = 0; t < kCount; ++t) {
    const Type type = before.TypeOf(t);
    at[t] = arrays.emplace_back(type, std::ssize(before.bytes[t]) / SizeOf(type), random).data();
  }
  for (const Machine& machine : RowMachines()) {
    for (size_t t = 0; t < kCount; ++t) arrays[t].Set(before.bytes[t]);
    before.With(at, [&](const auto& call) {
      NormalizeOn(RowJobOf(Checked(call, Alignment::kAny)), machine);
    });
    for (size_t t = 0; t < kCount; ++t) {
      ASSERT_TRUE(arrays[t].Bytes() == stated.bytes[t])
          << test.Name() << ": tensor " << t << " with " << machine.kernels->lanes << " lanes and "
          << machine.threads << " threads";
    }
  }
}

TEST(PortableRows, RaggedRowsHaveTheStatedBits) {
  std::mt19937 random(1);
  for (int number = 0; number < 4 * kRowOps * kRowValueKinds; ++number) {
    const int64_t width = Between(random, 1, std::array{20, 300, 2100, 7000}[number % 4]);
    ExpectStatedBits(NumberedCase(number, Between(random, 1, 4), width, random), random);
  }
}

TEST(PortableRows, ManyNarrowRowsHaveTheStatedBits) {
  std::mt19937 random(9);
  for (int number = 0; number < 3 * kRowOps * kRowValueKinds; ++number) {
    const int64_t width = number % 5 == 0 ? 16 << number % 4 : Between(random, 1, 129);
    ExpectStatedBits(NumberedCase(number, Between(random, 3, 35), width, random), random);
  }
}

TEST(PortableRows, WideRowsHaveTheStatedBits) {
  std::mt19937 random(2);
  for (int number = 0; number < kRowOps; ++number) {
    ExpectStatedBits(NumberedCase(number, 1, 131072 + 1024 * (number % 3) + 5, random), random);
    ExpectStatedBits(NumberedCase(number, 2, int64_t{1024} * (1 + number), random), random);
    ExpectStatedBits(NumberedCase(number, 19, 1030, random), random);
  }
}

TEST(PortableRows, WeightGradientsHaveTheStatedBitsAtAnyHeight) {
  std::mt19937 random(3);
  for (const RowOp op : {RowOp::kLayerGrad, RowOp::kRmsGrad}) {
    for (const int64_t rows : {0, 128, 129, 256, 2048, 2049, 4300})
      ExpectStatedBits({op, rows, rows == 129 ? 1100 : Between(random, 2, 20)}, random);
    ExpectStatedBits({op, 260, 150, RowValues::kOffset, Type::kF16, Type::kBf16}, random);
  }
}

TEST(PortableRows, ARowDoesNotDependOnTheOthers) {
  std::mt19937 random(4);
  const auto run = [](const auto& call) { Normalize(call, {.threads = 2}); };
  for (int op = 0; op < kRowOps; ++op) {
    RowTensors tensors({static_cast<RowOp>(op), 130, 2500}, random);
    const RowBytes all = tensors.After(run).bytes[kOutput];
    for (const int64_t rows : {1, 2, 17}) {
      tensors.test.rows = rows;
      const RowBytes some = tensors.After(run).bytes[kOutput];
      EXPECT_EQ(std::memcmp(some.data(), all.data(), rows * 2500 * 4), 0) << tensors.test.Name();
    }
  }
}

TEST(PortableRows, IgnoresAndKeepsTheFloatingPointMode) {
  std::thread([] {
    constexpr unsigned kFlushAndRoundUp = 0x8040 | _MM_ROUND_UP | _MM_MASK_MASK;
    std::mt19937 random(5);
    for (int op = 0; op < kRowOps; ++op) {
      const RowTensors tensors({static_cast<RowOp>(op), 3, 12000, RowValues::kLarge}, random);
      const RowTensors got = tensors.After([&](const auto& call) {
        _mm_setcsr(kFlushAndRoundUp);
        Normalize(call, {.threads = 2});
        EXPECT_EQ(_mm_getcsr() & ~_MM_EXCEPT_MASK, kFlushAndRoundUp);
        _mm_setcsr(_MM_MASK_MASK);
      });
      EXPECT_TRUE(got.bytes == tensors.Stated().bytes) << tensors.test.Name();
    }
  }).join();
}

TEST(PortableRows, ThreadsOfAParallelRegionMayEachCallIt) {
  std::mt19937 random(6);
  const std::array tensors{RowTensors({RowOp::kLayerGrad, 256, 40}, random),
                           RowTensors({RowOp::kSoftmax, 1, 40000}, random),
                           RowTensors({RowOp::kRmsGrad, 1, 40000}, random)};
#pragma omp parallel for num_threads(3)
  for (int i = 0; i < 3; ++i) {
    // OpenMP will not give it the threads that it has planned for.
    const Machine machine{MachineFor({}).kernels, 2, 1 << 17, 1, 1};
    const auto run = [&](const auto& call) { NormalizeOn(RowJobOf(call), machine); };
    EXPECT_TRUE(tensors[i].After(run).bytes == tensors[i].Stated().bytes) << i;
  }
}

// The largest error in units of the last place, over about a million floats.
double WorstUlps(float from, float to, float (*function)(float), double (*exact)(double)) {
  const auto [first, last] =
      std::minmax({std::bit_cast<uint32_t>(from), std::bit_cast<uint32_t>(to)});
  double worst = 0;
  for (uint32_t bits = first; bits <= last; bits += (last - first) >> 20 | 1) {
    const auto value = std::bit_cast<float>(bits);
    const double right = exact(value);
    const double ulp = std::ldexp(1, std::max(std::ilogb(right), -126) - 23);
    const double error = std::abs(function(value) - right) / ulp;
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

TEST(PortableRows, ElementaryFunctionsAreAsAccurateAsStated) {
  const auto exp = [](double t) { return std::exp(t); };
  const auto log = [](double v) { return std::log(v); };
  const auto rsqrt = [](double v) { return 1 / std::sqrt(v); };
  EXPECT_LT(WorstUlps(-0.0F, -0.25F, order::Exp, exp), 0.9);
  EXPECT_LT(WorstUlps(-0.25F, -110, order::Exp, exp), 0.9);
  EXPECT_LT(WorstUlps(1, 4, order::Log, log), 1);
  EXPECT_LT(WorstUlps(4, 3e38F, order::Log, log), 1);
  EXPECT_LT(WorstUlps(0x1p-149F, 3e38F, order::ReciprocalSqrt, rsqrt), 1.5);
  EXPECT_EQ(order::Exp(0), 1);
  EXPECT_EQ(order::Exp(-INFINITY), 0);
  EXPECT_EQ(order::Log(1), 0);
}

// The textbook's formulas in f64, for one row with a bias.
std::vector<double> Exact(const RowTensors& tensors) {
  const RowOp op = tensors.test.op;
  const int64_t width = tensors.test.width;
  const auto at = [&](size_t tensor, int64_t i) { return double{tensors.At(tensor, i)}; };
  const auto sum = [&](const auto& term) {
    double total = 0;
    for (int64_t i = 0; i < width; ++i) total += term(i);
    return total;
  };
  std::vector<double> result(width);
  if (op < RowOp::kLayer) {
    const double all = sum([&](int64_t i) { return std::exp(at(kX, i)); });
    const auto y = [&](int64_t i) { return std::exp(at(kX, i)) / all; };
    const double dot = sum([&](int64_t i) { return y(i) * at(kDy, i); });
    for (int64_t i = 0; i < width; ++i)
      result[i] = std::array{y(i), std::log(y(i)), y(i) * (at(kDy, i) - dot)}[static_cast<int>(op)];
    return result;
  }
  const auto mean = [&](const auto& term) { return sum(term) / static_cast<double>(width); };
  const bool layer = op == RowOp::kLayer || op == RowOp::kLayerGrad;
  const double center = layer ? mean([&](int64_t i) { return at(kX, i); }) : 0;
  const double deviation = std::sqrt(
      mean([&](int64_t i) { return std::pow(at(kX, i) - center, 2); }) + tensors.test.epsilon);
  const auto h = [&](int64_t i) { return (at(kX, i) - center) / deviation; };
  const auto g = [&](int64_t i) { return at(kDy, i) * at(kW, i); };
  const double mean_g = layer ? mean(g) : 0;
  const double mean_gh = mean([&](int64_t i) { return g(i) * h(i); });
  for (int64_t i = 0; i < width; ++i) {
    result[i] = op < RowOp::kLayerGrad ? h(i) * at(kW, i) + at(kBias, i)
                                       : (g(i) - mean_g - h(i) * mean_gh) / deviation;
  }
  return result;
}

TEST(PortableRows, HardInputsAndWideRowsLoseNoAccuracy) {
  std::mt19937 random(7);
  for (int number = 0; number < 2 * kRowOps; ++number) {
    const auto op = static_cast<RowOp>(number % kRowOps);
    const RowValues values = op >= RowOp::kLayer ? RowValues::kOffset
                             : number < kRowOps  ? RowValues::kLarge
                                                 : RowValues::kMasked;
    const RowTensors tensors({op, 1, number < kRowOps ? 128256 : 600000, values}, random);
    const RowTensors got = tensors.After([](const auto& call) { Normalize(call); });
    const std::vector<double> exact = Exact(tensors);
    double error = 0;
    double size = 0;
    for (int64_t i = 0; i < tensors.test.width; ++i) {
      if (std::isinf(exact[i]) || exact[i] == 0) {
        ASSERT_EQ(got.At(kOutput, i), exact[i]) << tensors.test.Name();
        continue;
      }
      error += std::pow(got.At(kOutput, i) - exact[i], 2);
      size += exact[i] * exact[i];
    }
    EXPECT_LT(std::sqrt(error / size), 3 * 0x1p-24) << tensors.test.Name();
  }
}

TEST(PortableRows, ImpossibleRowsAreNansAndConstantRowsGiveTheBias) {
  const std::vector<float> x{1, NAN, 1, INFINITY, -INFINITY, -INFINITY, -INFINITY, 7};
  std::vector<uint32_t> bits(8);
  Normalize(Softmax{.rows = 4, .width = 2, .x = x.data(), .output = bits.data()});
  constexpr uint32_t kNan = 0x7fc00000;
  EXPECT_THAT(bits, testing::ElementsAre(kNan, kNan, kNan, kNan, kNan, kNan, 0, 0x3f800000));

  const std::vector<float> constant(3001, 12345.678F);
  const std::vector<float> bias(3001, 0.25F);
  std::vector<float> y(3001);
  Normalize(Norm{.rows = 1,
                 .width = 3001,
                 .x = constant.data(),
                 .w = constant.data(),
                 .bias = bias.data(),
                 .output = y.data()});
  EXPECT_EQ(y, bias);
}

TEST(PortableRows, BadArgumentsThrowWithTheCauseAndWriteNothing) {
  const std::vector<float> input(8, 1);
  std::vector<float> output(24, 7);
  const Softmax softmax{.rows = 2, .width = 4, .x = input.data(), .output = output.data()};
  const Norm norm{.gradient = true,
                  .rows = 2,
                  .width = 4,
                  .x = input.data(),
                  .w = input.data(),
                  .dy = input.data(),
                  .output = output.data(),
                  .dw = &output[8],
                  .dbias = &output[16]};
  const auto refuses = [](const char* cause, auto call, const auto& spoil) {
    spoil(call);
    EXPECT_THAT([&] { Normalize(call); },
                testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(cause)));
  };
  refuses("rows is -1", softmax, [](Softmax& s) { s.rows = -1; });
  refuses("width is 0", softmax, [](Softmax& s) { s.width = 0; });
  refuses("too large", softmax, [](Softmax& s) { s.rows = s.width = int64_t{1} << 40; });
  refuses("kind is not", softmax, [](Softmax& s) { s.kind = static_cast<Softmax::Kind>(3); });
  refuses("dy is null", softmax, [](Softmax& s) { s.kind = Softmax::Kind::kGradient; });
  refuses("output is also x", softmax, [](Softmax& s) { s.x = s.output; });
  refuses("input_type", softmax, [](Softmax& s) { s.input_type = static_cast<Type>(3); });
  refuses("kind is not", norm, [](Norm& n) { n.kind = static_cast<Norm::Kind>(2); });
  refuses("dw is null", norm, [](Norm& n) { n.dw = nullptr; });
  refuses("dw is also dbias", norm, [](Norm& n) { n.dbias = n.dw; });
  for (const float epsilon : {-1e-5F, INFINITY, NAN})
    refuses("epsilon", norm, [&](Norm& n) { n.epsilon = epsilon; });
  Normalize(Softmax{});
  EXPECT_THAT(output, testing::Each(7));
}

}  // namespace
}  // namespace drift::portable
