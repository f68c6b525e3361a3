// Compiled once per instruction set, as eigen_gemm_build.cc is.

#include <Eigen/Core>

#include "reference/ops/attention/attention_block.h"
#include "reference/ops/gemm/eigen_gemm.h"

namespace DRIFT_ISA_NAMESPACE {

template <typename T>
void Multiply(const drift::GemmCall<T>& call, int threads);

namespace {

using drift::AttentionBlock;
using drift::Quantity;
using Grid = Eigen::Array<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using GridView = Eigen::Ref<const Grid, 0, Eigen::OuterStride<>>;
using Line = Eigen::Array<double, 1, Eigen::Dynamic>;
using Column = Eigen::ArrayXd;

// Eigen's exponential never reaches 0. Below this no output type can tell, and squares stay normal.
constexpr double kLeastExponent = -320;

Line Exp(const Line& x) {
  const Line power = x.max(kLeastExponent).exp();
  return (x > kLeastExponent).select(power, 0);
}

// Adds factor a b to `sums`, with a transposed if `across`.
void AddProduct(const GridView& a, bool across, const GridView& b, double factor, double* sums) {
  Multiply<double>({across, false, across ? a.cols() : a.rows(), b.cols(), b.rows(), factor,
                    a.data(), a.outerStride(), b.data(), b.outerStride(), 1, sums, b.cols()},
                   1);
}

// Of each row of a with each row of b.
Grid Dots(const GridView& a, const GridView& b) {
  Grid dots(a.rows(), b.rows());
  Multiply<double>({false, true, a.rows(), b.rows(), a.cols(), 1, a.data(), a.outerStride(),
                    b.data(), b.outerStride(), 0, dots.data(), dots.cols()},
                   1);
  return dots;
}

// Each output is a matrix of weights, P or dS, times an input. README.md here has the symbols.
class Evaluation {
 public:
  explicit Evaluation(const AttentionBlock& block)
      : block_(block),
        slips_(block.slips),
        q_(block.q, block.queries, block.width),
        k_(block.k, block.keys, block.width),
        v_(block.v, block.keys, block.width),
        dy_(block.dy, block.queries, block.width),
        needs_ds_(block.dq.sums != nullptr || block.dk.sums != nullptr) {}

  void AddValues() {
    Grid p = Dots(q_, k_);
    for (int64_t i = 0; i < block_.queries; ++i) Normalise(i, p);
    const bool scales = block_.quantity == Quantity::kScale;
    const auto add = [&](const Grid& weights, bool across, const GridView& input, double factor,
                         double* sums) {
      if (sums == nullptr) return;
      scales ? AddProduct(weights, across, input.abs(), factor, sums)
             : AddProduct(weights, across, input, factor, sums);
    };
    add(p, false, v_, 1, block_.y.sums);
    if (block_.dv.sums != nullptr) add(p, true, dy_, 1, block_.dv.sums);
    if (!needs_ds_) return;
    Grid ds = scales ? Dots(dy_.abs(), v_.abs()) : Dots(dy_, v_);
    for (int64_t i = 0; i < block_.queries; ++i) {
      const double mean = (p.row(i) * ds.row(i)).sum();
      ds.row(i) = p.row(i) * (ds.row(i) + (scales ? mean : -mean));
    }
    add(ds, false, k_, block_.scale, block_.dq.sums);
    add(ds, true, q_, block_.scale, block_.dk.sums);
  }

  void AddErrors() {
    p_ = Dots(q_, k_);
    p_error_ = Dots(q_.square(), k_.square());
    total_error_.setZero(block_.queries);
    for (int64_t i = 0; i < block_.queries; ++i) BoundProbabilities(i);
    if (block_.y.sums != nullptr) {
      AddError(p_, p_error_, false, v_, 1, block_.y);
      AddCommon(p_, v_, total_error_, block_.y);
    }
    if (block_.dv.sums != nullptr)
      AddError(p_, p_error_ + p_.colwise() * total_error_, true, dy_, 1, block_.dv);
    if (needs_ds_) AddErrorsThroughDs();
  }

 private:
  auto Seen(int64_t i, Grid& matrix) const {
    return matrix.row(i).segment(block_.seen[i].first, Count(i));
  }
  int64_t Count(int64_t i) const { return block_.seen[i].end - block_.seen[i].first; }

  void ClearUnseen(int64_t i, Grid& matrix) const {
    matrix.row(i).head(block_.seen[i].first).setZero();
    matrix.row(i).tail(block_.keys - block_.seen[i].end).setZero();
  }

  // Turns a row's dot products into P. Returns the logarithm of the sum of exponentials.
  double Normalise(int64_t i, Grid& dots) const {
    ClearUnseen(i, dots);
    if (Count(i) == 0) return 0;
    const double largest = Seen(i, dots).maxCoeff();
    const Line powers = Exp((Seen(i, dots) - largest) * block_.scale);
    const double total = powers.sum();
    Seen(i, dots) = powers * (1 / total);
    return largest * block_.scale + __builtin_log(total);
  }

  // What errors of these sizes add up to.
  double Total(const Line& errors) const {
    const double worst = errors.sum();
    if (!slips_.ordinary) return worst;
    return __builtin_fmin(worst, drift::kWalk * __builtin_sqrt(errors.square().sum()));
  }

  // What a chain of f32 additions loses, as a share of its terms' magnitudes.
  double Chain(int64_t length) const {
    const auto terms = static_cast<double>(length);
    return slips_.inner * (slips_.ordinary ? 2 * __builtin_sqrt(terms) : terms);
  }

  // Of dot products, given the roots of the sums of their squared terms.
  Line DotError(const Line& dots, const Line& roots) const {
    const double narrow = 2 * (slips_.input + slips_.step);
    const double spread = slips_.ordinary ? 1 : __builtin_sqrt(static_cast<double>(block_.width));
    return (Chain(block_.width + 2) * spread + narrow) * roots +
           (Chain(block_.width + 2) + narrow) * dots.abs();
  }

  // Whether an intermediate tensor may fail to hold a value, with the scale or without.
  bool Overflows(double unscaled) const {
    return slips_.overflow > 0 &&
           !(unscaled * __builtin_fmax(1, block_.scale) < 0.9 * slips_.overflow);
  }

  void BoundProbabilities(int64_t i) {
    const Line scores = Seen(i, p_) * block_.scale;
    const double log_total = Normalise(i, p_);
    ClearUnseen(i, p_error_);
    if (Count(i) == 0) return;
    const double largest = scores.maxCoeff();
    const Line slip = DotError(scores, Seen(i, p_error_).sqrt() * block_.scale) +
                      (4 * slips_.inner + slips_.step) * (largest - scores) +
                      slips_.inner * (4 * __builtin_fabs(largest) + 64) + 1.25 * slips_.kept +
                      slips_.step;
    const Line highest = Exp((scores - log_total + slip + (Seen(i, p_) * slip).sum()).min(1));
    const Line error = highest * slip.min(1) + slips_.underflow;
    Seen(i, p_error_) = error;
    total_error_[i] = Total(highest * slip) + Chain(Count(i)) + slips_.step;
    if (Overflows(scores.abs().maxCoeff() / block_.scale)) total_error_[i] = __builtin_nan("");
  }

  void AddErrorsThroughDs() {
    Grid ds = Dots(dy_, v_);
    Grid error = Dots(dy_.square(), v_.square());
    Grid y = Grid::Zero(block_.queries, block_.width);
    AddProduct(p_, false, v_, 1, y.data());
    Column mean_error = Column::Zero(block_.queries);
    for (int64_t i = 0; i < block_.queries; ++i) {
      ClearUnseen(i, ds);
      ClearUnseen(i, error);
      if (Count(i) == 0) continue;
      const Line p = Seen(i, p_);
      const Line p_error = Seen(i, p_error_);
      const Line dp = Seen(i, ds);
      const Line roots = Seen(i, error).sqrt();
      const double mean = (p * dp).sum();
      const Line dp_error = DotError(dp, roots) + slips_.step * __builtin_fabs(mean);
      const Line products = (dy_.row(i) * y.row(i)).abs();
      mean_error[i] = Total(p_error * dp.abs() + (p + p_error) * dp_error) +
                      Chain(Count(i)) * (p * (dp.abs() + roots)).sum() +
                      (total_error_[i] + slips_.kept +
                       slips_.inner * static_cast<double>(Count(i) + block_.width)) *
                          __builtin_fabs(mean) +
                      (2 * slips_.kept + Chain(block_.width)) * Total(products) +
                      slips_.underflow * dy_.row(i).abs().sum();
      if (Overflows(dp.abs().maxCoeff() + __builtin_fabs(mean))) mean_error[i] = __builtin_nan("");
      Seen(i, ds) = p * (dp - mean);
      Seen(i, error) = p_error * ((dp - mean).abs() + dp_error + mean_error[i]) + p * dp_error +
                       (slips_.kept + 2 * slips_.step + 4 * slips_.inner) * Seen(i, ds).abs() +
                       slips_.underflow * (2 + 1 / block_.scale);
    }
    if (block_.dq.sums != nullptr) {
      AddError(ds, error, false, k_, block_.scale, block_.dq);
      AddCommon(ds, k_, total_error_ * block_.scale, block_.dq);
      AddCommon(p_, k_, mean_error * (1 + total_error_) * block_.scale, block_.dq);
    }
    if (block_.dk.sums == nullptr) return;
    error += ds.abs().colwise() * total_error_ + p_.colwise() * (mean_error * (1 + total_error_));
    AddError(ds, error, true, q_, block_.scale, block_.dk);
  }

  void AddError(const Grid& weights, const Grid& weight_error, bool across, const GridView& input,
                double factor, const AttentionBlock::Target& target) const {
    const Grid error = weight_error + slips_.terms * weights.abs();
    AddProduct(error, across, input.abs(), factor, target.sums);
    if (slips_.ordinary)
      AddProduct(error.square(), across, input.square(), factor * factor, target.squares);
  }

  // An error that all of a query's weights share cancels as they do.
  void AddCommon(const Grid& weights, const GridView& input, const Column& shares,
                 const AttentionBlock::Target& target) const {
    Grid product = Grid::Zero(block_.queries, block_.width);
    AddProduct(weights, false, input, 1, product.data());
    Eigen::Map<Grid>(target.common, block_.queries, block_.width) +=
        product.abs().colwise() * shares;
  }

  const AttentionBlock& block_;
  const drift::Slips& slips_;
  Eigen::Map<const Grid> q_, k_, v_, dy_;
  bool needs_ds_;
  Grid p_, p_error_;
  Column total_error_;  // Of each query's sum of exponentials, as a share of it.
};

}  // namespace

void AddBlock(const AttentionBlock& block) {
  block.quantity == Quantity::kError ? Evaluation(block).AddErrors()
                                     : Evaluation(block).AddValues();
}

}  // namespace DRIFT_ISA_NAMESPACE
