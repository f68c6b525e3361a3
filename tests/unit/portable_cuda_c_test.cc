// Holds the GPU's C interface to the CPU's, byte for byte. It needs a GPU, so CTest runs it on the
// stand-in.

#include <dlfcn.h>
#include <drift/portable_cuda.h>
#include <drift/portable_order.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <random>

#include "kernels/portable/c/interface.h"

namespace drift::portable {
namespace {

using Bytes = std::vector<char>;
using Pointers = std::vector<char*>;
using GpuMemory = std::unique_ptr<char, cudaError_t (*)(void*)>;
using testing::HasSubstr;

template <typename Call>
const char* CallIn(const char* library, const std::string& name, const Call& call,
                   const Place& place) {
  void* handle = dlopen(library, RTLD_NOW);
  void* symbol = handle != nullptr ? dlsym(handle, ("drift_portable_" + name).c_str()) : nullptr;
  if (symbol == nullptr) return dlerror();
  return reinterpret_cast<const char* (*)(const Call*, const Place*)>(symbol)(&call, &place);
}

GpuMemory OnGpu(const Bytes& bytes) {
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, std::max<size_t>(1, bytes.size())), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(memory, bytes.data(), bytes.size(), cudaMemcpyHostToDevice), cudaSuccess);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  return {static_cast<char*>(memory), cudaFree};
}

// `make` gives the call for these addresses of the tensors. The last must come out changed.
template <typename Make>
void ExpectSameBytes(const std::string& name, std::vector<Bytes> tensors, const Make& make) {
  std::vector<GpuMemory> owners;
  Pointers host, device;
  for (Bytes& tensor : tensors) {
    host.push_back(tensor.data());
    device.push_back(owners.emplace_back(OnGpu(tensor)).get());
  }
  const Bytes last = tensors.back();
  ASSERT_STREQ(CallIn(DRIFT_CPU_LIBRARY, name, make(host), {.options = {.threads = 1}}), nullptr);
  ASSERT_TRUE(tensors.back() != last);

  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  size_t needed = SIZE_MAX;
  Place place{.stream = stream, .needed_bytes = &needed};
  ASSERT_STREQ(CallIn(DRIFT_GPU_LIBRARY, name, make(device), place), nullptr);
  if (needed > 0) {
    // On a multiple of 4 and not of 8.
    place.workspace = owners.emplace_back(OnGpu(Bytes(needed + 4, -1))).get() + 4;
    place.workspace_bytes = needed;
    ASSERT_STREQ(CallIn(DRIFT_GPU_LIBRARY, name, make(device), place), nullptr);
  }
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  ASSERT_EQ(cudaStreamDestroy(stream), cudaSuccess);
  for (size_t t = 0; t < tensors.size(); ++t) {
    Bytes got(tensors[t].size());
    ASSERT_EQ(cudaMemcpy(got.data(), device[t], got.size(), cudaMemcpyDeviceToHost), cudaSuccess);
    ASSERT_EQ(std::ranges::mismatch(got, tensors[t]).in1 - got.begin(), std::ssize(got))
        << "the first byte that differs in tensor " << t << " of " << name;
  }
}

class PortableCudaInterface : public testing::Test {
 protected:
  int64_t Pick(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random_);
  }
  Type AnyType() { return static_cast<Type>(Pick(0, 2)); }

  Bytes Numbers(int64_t count, Type type = Type::kF32, float deviation = 1) {
    Bytes bytes(count * SizeOf(type));
    std::normal_distribution<float> normal(0, deviation);
    for (int64_t i = 0; i < count; ++i) order::Store(type, normal(random_), bytes.data(), i);
    return bytes;
  }

  template <typename Integer>
  Bytes Integers(int64_t count, int64_t low, int64_t high) {
    Bytes bytes(count * sizeof(Integer));
    for (int64_t i = 0; i < count; ++i)
      reinterpret_cast<Integer*>(bytes.data())[i] = static_cast<Integer>(Pick(low, high));
    return bytes;
  }

  // q and the outputs are laid out as PyTorch's views are, with heads inside positions.
  void ExpectSameAttention(Attention a, bool ragged, bool masked) {
    const int64_t columns = a.value_width != 0 ? a.value_width : a.width;
    const int64_t queries = a.batch * a.heads * a.queries, keys = a.batch * a.kv_heads * a.keys;
    const auto inside = [](int64_t heads, int64_t rows, int64_t width) {
      return Attention::Strides{heads * rows * width, width, heads * width};
    };
    const int64_t cells = a.batch * a.queries * a.keys;
    Bytes mask = a.mask.boolean ? Integers<char>(cells, 0, 3) : Numbers(cells, a.mask.type);
    const float lowest =
        std::array{-0x1.fffffep127F, -65504.0F, -0x1.fep127F}[static_cast<int>(a.mask.type)];
    for (int64_t i = 0; !a.mask.boolean && i < cells; i += Pick(1, 7))
      order::Store(a.mask.type, i % 2 == 0 ? -INFINITY : lowest, mask.data(), i);
    a.mask.strides = {a.queries * a.keys, 0, 1};
    a.mask.key_stride = a.queries;
    const Type in = a.input_type, out = a.output_type;
    for (const bool gradient : {false, true}) {
      a.gradient = gradient;
      ExpectSameBytes(
          "attention",
          {Numbers(queries * a.width, in), Numbers(keys * a.width, in), Numbers(keys * columns, in),
           Numbers(queries * columns, in), mask, Integers<int64_t>(a.batch, 0, a.keys),
           Integers<int64_t>(a.batch, 0, a.queries), Numbers(keys * a.width, out),
           Numbers(keys * columns, out), Numbers(queries * (gradient ? a.width : columns), out)},
          [&](const Pointers& at) {
            a.q = {at[0], inside(a.heads, a.queries, a.width)};
            a.k = {at[1], Attention::Dense(a.kv_heads, a.keys, a.width)};
            a.v = {at[2], inside(a.kv_heads, a.keys, columns)};
            a.dy = {at[3], Attention::Dense(a.heads, a.queries, columns)};
            a.mask.data = masked ? at[4] : nullptr;
            a.key_lengths = ragged ? reinterpret_cast<int64_t*>(at[5]) : nullptr;
            a.query_lengths = ragged ? reinterpret_cast<int64_t*>(at[6]) : nullptr;
            a.dk = {at[7], inside(a.kv_heads, a.keys, a.width)};
            a.dv = {at[8], Attention::Dense(a.kv_heads, a.keys, columns)};
            a.dq = {at[9], a.q.strides};
            a.y = {gradient ? nullptr : at[9], inside(a.heads, a.queries, columns)};
            return a;
          });
    }
  }

  std::mt19937 random_{1};
};

TEST_F(PortableCudaInterface, AttentionWithEveryKindOfMask) {
  for (int number = 0; number < 32; ++number) {
    SCOPED_TRACE(number);
    const int64_t kv_heads = Pick(1, 2);
    ExpectSameAttention({.batch = Pick(1, 2),
                         .heads = kv_heads * Pick(1, 3),
                         .kv_heads = kv_heads,
                         .queries = Pick(1, 9),
                         .keys = Pick(1, 40),
                         .width = Pick(1, 9),
                         .value_width = Pick(0, 9),
                         .scale = number % 5 == 0 ? 30 : 0.3F,
                         .shift = Pick(0, 1) * Pick(-5, 5),
                         .causal = (number & 1) != 0,
                         .window = (number & 2) != 0 ? Pick(1, 20) : 0,
                         .mask = {.boolean = number < 16, .type = AnyType()},
                         .input_type = AnyType(),
                         .output_type = AnyType()},
                        (number & 4) != 0, (number & 8) != 0);
  }
}

// Beyond a chain, a row's segment and a product's, counted over the keys that are not hidden.
TEST_F(PortableCudaInterface, AttentionWithLongSums) {
  ExpectSameAttention({.queries = 2, .keys = 3000, .width = 2}, false, true);
  ExpectSameAttention({.queries = 3000, .keys = 2, .width = 2}, false, true);
  ExpectSameAttention({.queries = 3, .keys = 5, .width = 300, .value_width = 130, .scale = 0.1F},
                      false, false);
  ExpectSameAttention({.queries = 3, .keys = 5, .width = 7, .value_width = 260}, false, false);
  ExpectSameAttention({.queries = 3, .keys = 0}, false, false);
}

TEST_F(PortableCudaInterface, ScatterAdd) {
  int number = 0;
  for (const auto [n, width, into] : {std::array<int64_t, 3>{0, 3, 2},
                                      {1, 1, 1},
                                      {64, 5, 9},
                                      {301, 1, 1000},
                                      {700, 35, 3},
                                      {7000, 9, 2}}) {
    Scatter scatter{n, width, into, AnyType(), n > 1000 ? Type::kF32 : AnyType()};
    scatter.wide_index = number % 2 == 0;
    scatter.accumulates = number++ % 3 == 1;
    ExpectSameBytes(
        "scatter",
        {Numbers(n * width, scatter.input_type),
         scatter.wide_index ? Integers<int64_t>(n, 0, into - 1) : Integers<int32_t>(n, 0, into - 1),
         Numbers(into * width, scatter.output_type)},
        [&](const Pointers& at) {
          scatter.x = at[0];
          scatter.index = at[1];
          scatter.y = at[2];
          return scatter;
        });
  }
}

TEST_F(PortableCudaInterface, EveryFunctionOnOrdinarySpecialAndArbitraryNumbers) {
  const std::vector<float> special{0,    -0.0F,  1,     -1,       2,         -3,  0.5F,  88.8F,
                                   -100, 1e-40F, 3e38F, INFINITY, -INFINITY, NAN, 1e10F, -1e-20F};
  constexpr int64_t kCount = 6000;
  Bytes a = Integers<uint32_t>(kCount, 0, UINT32_MAX), b = Numbers(kCount, Type::kF32, 4);
  std::ranges::copy(Numbers(kCount / 2, Type::kF32, 0.7F), a.begin());
  std::ranges::copy(Numbers(kCount / 4, Type::kF32, 20), a.begin());
  for (int64_t i = 0; i < 256; ++i) {
    order::Store(Type::kF32, special[i / 16], a.data(), i);
    order::Store(Type::kF32, special[i % 16], b.data(), i);
  }
  for (int function = 0; function < kFunctionCount; ++function) {
    SCOPED_TRACE(function);
    ExpectSameBytes("map", {a, b, Numbers(kCount)}, [&](const Pointers& at) {
      return Map{static_cast<Function>(function),
                 Type::kF32,
                 kCount,
                 at[2],
                 {at[0], 1, kCount},
                 {at[1], 1, kCount},
                 {.value = 0.1F}};
    });
  }
}

TEST_F(PortableCudaInterface, OperandsRepeatAndMayBeTheOutput) {
  ExpectSameBytes("map", {Numbers(5, Type::kF16), Numbers(7), Numbers(210, Type::kBf16)},
                  [](const Pointers& at) {
                    return Map{Function::kMulAdd,
                               Type::kBf16,
                               210,
                               at[2],
                               {at[0], 3, 5, Type::kF16},
                               {at[1], 1, 7},
                               {at[2], 1, 210, Type::kBf16}};
                  });
}

TEST_F(PortableCudaInterface, Sums) {
  for (const int64_t width : {0, 1, 129, 1024, 5000, 131072 + 1500}) {
    const int64_t rows = width > 5000 ? 1 : 5;
    const Type type = AnyType();
    ExpectSameBytes("sum", {Numbers(rows * width, type), Numbers(rows)}, [&](const Pointers& at) {
      return Sum{rows, width, 3, type, Type::kF32, at[0], at[1]};
    });
  }
}

TEST_F(PortableCudaInterface, ProductsAndRows) {
  ExpectSameBytes("gemm", {Numbers(4200), Numbers(6300), Numbers(6)}, [](const Pointers& at) {
    return Gemm{.m = 2, .n = 3, .k = 2100, .a = at[0], .b = at[1], .c = at[2], .beta = 2};
  });
  ExpectSameBytes("convolution", {Numbers(50), Numbers(54), Numbers(27)}, [](const Pointers& at) {
    return Convolution{.c = 2,
                       .k = 3,
                       .height = {5, 3},
                       .width = {5, 3},
                       .first = at[0],
                       .second = at[1],
                       .output = at[2]};
  });
  ExpectSameBytes("softmax", {Numbers(90), Numbers(90)}, [](const Pointers& at) {
    return Softmax{.rows = 3, .width = 30, .x = at[0], .output = at[1]};
  });
  ExpectSameBytes("norm", {Numbers(90), Numbers(30), Numbers(90), Numbers(30), Numbers(90)},
                  [](const Pointers& at) {
                    return Norm{.gradient = true,
                                .rows = 3,
                                .width = 30,
                                .x = at[0],
                                .w = at[1],
                                .dy = at[2],
                                .output = at[4],
                                .dw = at[3]};
                  });
}

TEST_F(PortableCudaInterface, RefusalsNameTheirCause) {
  const GpuMemory memory = OnGpu(Bytes(64));
  char* data = memory.get();
  EXPECT_THAT(CallIn(DRIFT_GPU_LIBRARY, "map", Map{.count = 1, .output = data + 1}, {}),
              HasSubstr("output is not aligned"));
  EXPECT_THAT(CallIn(DRIFT_GPU_LIBRARY, "sum", Sum{.rows = 1}, {}), HasSubstr("x is null"));
  EXPECT_THAT(CallIn(DRIFT_GPU_LIBRARY, "attention", Attention{.heads = 3, .kv_heads = 2}, {}),
              HasSubstr("does not divide"));
  Scatter scatter{.n = 2, .into = 1, .x = data, .index = data + 8, .y = data + 32};
  EXPECT_THAT(CallIn(DRIFT_GPU_LIBRARY, "scatter", scatter, {}), HasSubstr("asks for 36"));
  scatter.into = int64_t{1} << 32;
  EXPECT_THAT(CallIn(DRIFT_GPU_LIBRARY, "scatter", scatter, {}), HasSubstr("below 2^32"));
}

// In a new process, since a trap ends the context.
TEST_F(PortableCudaInterface, ABadIndexOrLengthStopsTheKernel) {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const auto fails = [&](const auto& queue) {
    const GpuMemory twos = OnGpu(Integers<int64_t>(32, 2, 2));
    queue(twos.get());
    std::_Exit(cudaDeviceSynchronize() == cudaErrorLaunchFailure ? 7 : 0);
  };
  const auto scatter = [](char* data) {
    cuda::ScatterAdd({.n = 1, .into = 2, .x = data, .index = data, .y = data + 8}, nullptr,
                     {data + 64, 64});
  };
  const auto attend = [](char* data) {
    cuda::Attend({.queries = 1,
                  .keys = 1,
                  .key_lengths = reinterpret_cast<int64_t*>(data),
                  .q = {data},
                  .k = {data},
                  .v = {data},
                  .y = {data + 8}},
                 nullptr);
  };
  EXPECT_EXIT(fails(scatter), testing::ExitedWithCode(7), "");
  EXPECT_EXIT(fails(attend), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace drift::portable
