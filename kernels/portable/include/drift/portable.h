#pragma once

#include <cstdint>

// Matrix products, convolutions, softmax, norms, attention and scatter-add whose bits depend on the
// values alone: not on the run, thread count, batch size, layout, alignment, instruction set,
// floating-point mode or device. <drift/portable_order.h> and <drift/portable_attention_order.h>
// state the order of operations. On the CPU, a tensor may start at any byte.
namespace drift::portable {

// Arithmetic is f32 whatever the types. The 16-bit ones are passed as their bits.
enum class Type { kF32, kF16, kBf16 };

constexpr int64_t SizeOf(Type type) { return type == Type::kF32 ? 4 : 2; }

// C = alpha * A B + beta * C + bias, for each of `batch` sets of row-major matrices. A is m by k
// and B is k by n whatever their storage. Strides are in elements. C must not overlap an input.
struct Gemm {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Type input_type = Type::kF32;   // Of A and B.
  Type output_type = Type::kF32;  // Of C and the bias.
  const void* a = nullptr;
  int64_t lda = 0;       // From one stored row to the next; 0 means no padding.
  bool trans_a = false;  // A is stored k by m.
  const void* b = nullptr;
  int64_t ldb = 0;
  bool trans_b = false;  // B is stored n by k.
  void* c = nullptr;
  int64_t ldc = 0;
  float alpha = 1;
  float beta = 0;              // With 0, C is not read.
  const void* bias = nullptr;  // One value for each column, shared by the batch.
  int64_t batch = 1;
  // From one matrix of the batch to the next. With 0, all products share one A or one B.
  int64_t stride_a = 0;
  int64_t stride_b = 0;
  int64_t stride_c = 0;
};

// One pass of a 2-D convolution as neural networks mean it:
//   y[n, k, p, q] = sum of w[k, c, r, s] * x[n, group's first channel + c,
//                                            p * stride - pad + r * dilation, likewise for q and s]
// The tensors are dense: NCHW, KCRS and NKPQ, or NHWC, KRSC and NPQK with `channels_last`.
struct Convolution {
  enum class Pass { kForward, kDataGradient, kWeightGradient };

  // The height or the width.
  struct Axis {
    int64_t input = 1;
    int64_t filter = 1;
    int64_t pad = 0;  // On both sides.
    int64_t stride = 1;
    int64_t dilation = 1;

    constexpr int64_t Output() const {
      return (input + 2 * pad - dilation * (filter - 1) - 1) / stride + 1;
    }
  };

  Pass pass = Pass::kForward;
  int64_t n = 1;  // Images.
  int64_t c = 1;  // Channels of x, over all groups.
  int64_t k = 1;  // Channels of y, over all groups.
  int64_t groups = 1;
  Axis height = {};
  Axis width = {};
  bool channels_last = false;
  Type input_type = Type::kF32;
  Type output_type = Type::kF32;
  //                               forward  data gradient  weight gradient
  const void* first = nullptr;   // x        dy             x
  const void* second = nullptr;  // w        w              dy
  void* output = nullptr;        // y        dx             dw
};

// The softmax of each row of a dense matrix, its logarithm, or the softmax's gradient. An x of
// -infinity has probability 0. A row with a NaN, +infinity or nothing but -infinity becomes NaNs.
// The output must not overlap an input.
struct Softmax {
  enum class Kind { kSoftmax, kLog, kGradient };

  Kind kind = Kind::kSoftmax;
  int64_t rows = 0;
  int64_t width = 1;
  Type input_type = Type::kF32;
  Type output_type = Type::kF32;
  const void* x = nullptr;   // The logits, for the gradient too.
  const void* dy = nullptr;  // Only the gradient reads it.
  void* output = nullptr;    // y, or dx.
};

// y = (x - mean) / sqrt(variance + epsilon) * w + bias for each row of a dense matrix, or its
// gradients. The variance divides by the width, and the RMS norm takes the mean to be 0. No output
// may overlap an input or another output.
struct Norm {
  enum class Kind { kLayer, kRms };

  Kind kind = Kind::kLayer;
  bool gradient = false;
  int64_t rows = 0;
  int64_t width = 1;
  float epsilon = 1e-5F;
  Type input_type = Type::kF32;   // Of x, w, the bias and dy.
  Type output_type = Type::kF32;  // Of the output, dw and dbias.
  const void* x = nullptr;
  const void* w = nullptr;     // One value for each column.
  const void* bias = nullptr;  // Likewise, or null for none. The gradient does not read it.
  const void* dy = nullptr;    // Only the gradient reads it.
  void* output = nullptr;      // y, or dx.
  void* dw = nullptr;          // Only the gradient writes these two. dbias may be null.
  void* dbias = nullptr;
};

// y = softmax(scale * q k^T + mask) v over the keys that each query sees, or its gradients. A
// query's y and dq depend on nothing but itself and those keys in their order, so a prefill, a
// chunk and a step of decoding agree, however they are padded. What is not seen may hold NaNs. A
// query that sees no key gives zeros, as does a key that no query sees. No output may overlap an
// input or another.
struct Attention {
  // In elements. An input may have strides of 0.
  struct Strides {
    int64_t batch = 0;
    int64_t head = 0;
    int64_t row = 0;

    constexpr int64_t At(int64_t in_batch, int64_t in_heads, int64_t in_rows) const {
      return in_batch * batch + in_heads * head + in_rows * row;
    }
  };

  static constexpr Strides Dense(int64_t heads, int64_t rows, int64_t columns) {
    return {heads * rows * columns, rows * columns, columns};
  }

  // [batch, head, row, column], of which the columns are contiguous.
  struct Input {
    const void* data = nullptr;
    Strides strides = {};
  };
  struct Output {
    void* data = nullptr;
    Strides strides = {};
  };

  // [batch, head, query, key]. A boolean is a byte, and hides a key if it is 0. A number is added
  // to the score, and hides the key if it is -infinity or its type's lowest finite value.
  struct Mask {
    const void* data = nullptr;  // Null for none.
    Strides strides = {};
    int64_t key_stride = 1;
    bool boolean = true;
    Type type = Type::kF32;  // Unless it is boolean.
  };

  bool gradient = false;
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t kv_heads = 1;  // Each serves heads / kv_heads consecutive heads.
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t width = 1;        // Of q and k.
  int64_t value_width = 0;  // Of v and y; 0 means the same.
  float scale = 1;
  // For each sequence, how many of its first keys and queries are real. Null means all.
  const int64_t* key_lengths = nullptr;
  const int64_t* query_lengths = nullptr;
  // Query i has the position i + real keys - real queries + shift, so the last query lies at the
  // last key. PyTorch's is_causal, whose first query lies at the first key, has queries - keys.
  int64_t shift = 0;
  bool causal = false;  // A query sees no key beyond its position.
  int64_t window = 0;   // Unless 0, it sees only keys less than this far from its position.
  Mask mask = {};       // It may hide more.
  Type input_type = Type::kF32;
  Type output_type = Type::kF32;
  Input q = {}, k = {}, v = {};
  Output y = {};  // The gradient neither reads nor writes it.
  Input dy = {};  // These four are the gradient's.
  Output dq = {}, dk = {}, dv = {};
};

// y[j, :] = the sum of the rows x[i, :] whose index[i] is j, for dense x and y, which must not
// overlap. A row of y depends on nothing but those rows in their order.
struct Scatter {
  int64_t n = 0;  // The rows of x.
  int64_t width = 1;
  int64_t into = 0;  // The rows of y.
  Type input_type = Type::kF32;
  Type output_type = Type::kF32;
  const void* x = nullptr;
  const void* index = nullptr;  // n integers, each at least 0 and below `into`.
  bool wide_index = true;       // They are int64_t, and otherwise int32_t.
  void* y = nullptr;
  bool accumulates = false;  // What y holds is added last. Otherwise it is not read.
};

enum class Isa { kSse2, kAvx2, kAvx512 };

// These change the speed and never the result.
struct Options {
  int threads = 0;  // The most to use; 0 is OpenMP's default.
  Isa isa_cap = Isa::kAvx512;
};

// The instruction set that these options select on this CPU.
Isa IsaInUse(const Options& options = {});

// All may be called from several threads at once, and from inside a parallel region. Before they
// write anything, they throw std::invalid_argument with the cause if an argument is impossible.
void Multiply(const Gemm& gemm, const Options& options = {});
void Convolve(const Convolution& convolution, const Options& options = {});
void Normalize(const Softmax& softmax, const Options& options = {});
void Normalize(const Norm& norm, const Options& options = {});
void Attend(const Attention& attention, const Options& options = {});
void ScatterAdd(const Scatter& scatter, const Options& options = {});

}  // namespace drift::portable
