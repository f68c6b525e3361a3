#pragma once

#include <optional>
#include <vector>

#include "reference/error/limit.h"
#include "reference/error/projection.h"
#include "reference/operation.h"

namespace drift {

// One right output of a problem, in a form that can judge every element of another. Where the
// reference is a sample, a projection of the whole output points at the elements to add to it.
class Answer {
 public:
  // `inputs` must outlive it. The reference is a sample if all of it would cost over `max_flops`.
  Answer(const Problem& problem, const Inputs& inputs, double max_flops, size_t output = 0);
  // For an output that is no sum of products.
  explicit Answer(Reference reference) : reference_(std::move(reference)) {}

  const Reference& reference() const { return reference_; }
  double max_flops() const { return max_flops_; }
  const PartialSums::TermsOf& terms_of() const { return terms_of_; }
  PartialSums& partial_sums() { return partial_sums_; }

  // Outputs outside the sample whose error is far above the sample's, in rising order.
  std::vector<int64_t> Suspects(const Tensor& output) const;

  // The reference, covering `indices` as well. Valid until the next call.
  const Reference& Covering(const std::vector<int64_t>& indices);

  LimitCheck Check(const Tensor& output, const Limit& limit) {
    return CheckLimit(output, Covering(Suspects(output)), limit, partial_sums_);
  }

 private:
  // The runs of the projection that are most out of line with errors of relative size `usual`.
  std::vector<int64_t> StrayRuns(const Tensor& output, const Projection& projection,
                                 double usual) const;

  Reference reference_;
  double max_flops_ = 0;
  PartialSums::TermsOf terms_of_;
  PartialSums partial_sums_;
  std::optional<Projection> projection_;
  Reference widened_;
};

// One for each output.
std::vector<Answer> AnswersTo(const Problem& problem, const Inputs& inputs, double max_flops);

// `reference`, which is a sample, with the outputs at the rising `indices` added.
Reference Widened(const Reference& reference, const std::vector<int64_t>& indices,
                  const PartialSums::TermsOf& terms_of);

}  // namespace drift
