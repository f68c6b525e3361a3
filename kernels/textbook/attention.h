#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/row_runner.h"

namespace drift::textbook {

// In 16 bits, each way rounds P and dS before it multiplies by them, as a matrix unit must.
struct AttentionWay {
  static constexpr int kByBatch = 0;

  // Of keys, for an online softmax. With 0 it takes three passes over all of them.
  int64_t block = 0;
  bool falling = false;  // It visits the blocks from the last to the first.
  int splits = 1;        // Of the keys, padding included. Or kByBatch.
  bool rounds_scores = false;
  Merge merge = Merge::kOrdered;  // Of what each block of keys adds to dq.
};

// With kByBatch the block and the splits are FlashAttention 2's on an A100.
std::unique_ptr<Runner> MakeAttentionRunner(const Problem& problem, const AttentionWay& way,
                                            int threads);

}  // namespace drift::textbook
