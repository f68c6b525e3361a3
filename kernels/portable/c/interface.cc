#include "kernels/portable/c/interface.h"

namespace drift::portable {
namespace {

template <typename Arguments>
const char* OnCpu(void (*function)(const Arguments&, const Options&), const Arguments* arguments,
                  const Place* place) {
  return Reported(arguments, place,
                  [&](const Arguments& given, const Place& at) { function(given, at.options); });
}

}  // namespace

const char* drift_portable_gemm(const Gemm* gemm, const Place* place) {
  return OnCpu(Multiply, gemm, place);
}

const char* drift_portable_convolution(const Convolution* convolution, const Place* place) {
  return OnCpu(Convolve, convolution, place);
}

const char* drift_portable_softmax(const Softmax* softmax, const Place* place) {
  return OnCpu(Normalize, softmax, place);
}

const char* drift_portable_norm(const Norm* norm, const Place* place) {
  return OnCpu(Normalize, norm, place);
}

const char* drift_portable_attention(const Attention* attention, const Place* place) {
  return OnCpu(Attend, attention, place);
}

const char* drift_portable_scatter(const Scatter* scatter, const Place* place) {
  return OnCpu(ScatterAdd, scatter, place);
}

const char* drift_portable_map(const Map* map, const Place* place) {
  return OnCpu(Apply, map, place);
}

const char* drift_portable_sum(const Sum* sum, const Place* place) {
  return OnCpu(Reduce, sum, place);
}

}  // namespace drift::portable
