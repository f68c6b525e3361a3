// The one file that includes cudnn-frontend.

#include "kernels/cudnn/frontend/frontend.h"

#include "kernels/cudnn/support.h"

#ifdef DRIFT_HAVE_CUDNN_FRONTEND
#define CUDNN_FRONTEND_SKIP_JSON_LIB
// Otherwise the plug-in would import calls that only the frontend's unused parts make.
#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#include <cudnn_frontend_shim.h>

// To learn the architecture the frontend would open a CUDA runtime of its own, and give up on a
// machine that has two. It is told instead.
namespace cudnn_frontend::detail {
static thread_local int told_architecture = 0;

static cudaError_t TellDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

static cudaError_t TellProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  properties->major = told_architecture / 10;
  properties->minor = told_architecture % 10;
  return cudaSuccess;
}
}  // namespace cudnn_frontend::detail
#define cuda_get_device TellDevice
#define cuda_get_device_properties TellProperties

#include <cudnn_frontend.h>

// It finds the same cuDNN as the plug-in's other files do.
void* cudnn_frontend::cudnn_dlhandle = RTLD_DEFAULT;
#endif

namespace drift {
namespace {

void RequireSupport(int architecture, const Problem& problem) {
  // The frontend leaves out whatever its headers of cuDNN lack.
  const int64_t version = std::min<int64_t>(static_cast<int64_t>(cudnnGetVersion()), CUDNN_VERSION);
  const Attention* attention = std::get_if<Attention>(&problem.op);
  const std::string refusal =
      attention
          ? WhyCudnnLacksAttention(version, CUDART_VERSION, architecture, problem.dtype, *attention)
          : WhyCudnnLacksNorms(version);
  if (!refusal.empty()) throw Unsupported(refusal);
}

#ifdef DRIFT_HAVE_CUDNN_FRONTEND
namespace fe = cudnn_frontend;

// The frontend gives cuDNN's status only inside its message.
void CheckFrontend(fe::error_t error) {
  if (error.is_good()) return;
  const std::string message = "cudnn-frontend: " + error.get_message();
  if (error.get_code() == fe::error_code_t::GRAPH_NOT_SUPPORTED ||
      message.find("CUDNN_STATUS_NOT_SUPPORTED") != std::string::npos)
    throw Unsupported(message);
  throw std::runtime_error(message);
}

template <typename T>
std::vector<std::byte> BytesOf(const T* values, size_t count) {
  const auto* first = reinterpret_cast<const std::byte*>(values);
  return {first, first + count * sizeof(T)};
}

// Derived for the sake of the finalized graph. The frontend's own plans tell neither their knobs
// nor their numerical notes, which a row's name and error limit need.
class Builder : public fe::graph::Graph {
 public:
  Builder(cudnnHandle_t handle, int architecture, const Problem& problem, GraphPass pass)
      : problem_(problem), pass_(pass) {
    fe::detail::told_architecture = architecture;
    set_intermediate_data_type(fe::DataType_t::FLOAT).set_compute_data_type(fe::DataType_t::FLOAT);
    if (const Attention* attention = std::get_if<Attention>(&problem.op)) {
      AddAttention(*attention);
    } else {
      AddNorm(std::get<Norm>(problem.op));
    }
    CheckFrontend(validate());
    CheckFrontend(build_operation_graph(handle));
    BindOwnTensors();
  }

  cudnnBackendDescriptor_t descriptor() const { return operation_graph->get_raw_desc(); }
  const std::vector<Binding>& tensors() const { return tensors_; }
  int64_t WorkspaceBytes() const { return (get_fe_workspace_size_subtree() + 255) / 256 * 256; }

  std::optional<std::pair<int64_t, Knobs>> Dictated() const {
    const auto [engine, choices] = sub_nodes.front()->override_heuristics_query();
    if (engine == -1) return std::nullopt;
    Knobs knobs;
    for (const auto& [type, value] : choices) {
      cudnnBackendKnobType_t knob{};
      Check(fe::convert_to_backend_knob_type(type, knob), "convert_to_backend_knob_type");
      knobs[knob] = value;
    }
    return std::pair(engine, knobs);
  }

 private:
  using Attributes = fe::graph::Tensor_attributes;
  using Node = std::shared_ptr<Attributes>;
  using enum Binding::Home;

  // The frontend numbers its own tensors from 1.
  enum Id {
    kInputs = 1000,
    kOutputs = 1010,
    kMean = 1020,
    kStatistic,
    kSavedY,
    kEpsilon,
    kLengths
  };

  struct Shape {
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
    cudnnDataType_t type;
  };

  // As NVIDIA's samples have it: rows are images, and their elements channels.
  static Shape Rows(int64_t rows, int64_t width, DType dtype) {
    return {{rows, width, 1, 1}, {width, 1, width, width}, CudnnTypeOf(dtype)};
  }

  static Shape Heads(int64_t batch, int64_t heads, int64_t rows, int64_t width,
                     cudnnDataType_t type) {
    return {{batch, heads, rows, width}, {heads * rows * width, rows * width, width, 1}, type};
  }

  static Binding In(int64_t input) { return {kInputs + input, kInput, input}; }
  static Binding Out(int64_t output) { return {kOutputs + output, kOutput, output}; }
  static Binding Kept(int64_t id, const Shape& shape) {
    const int64_t size = shape.type == CUDNN_DATA_FLOAT || shape.type == CUDNN_DATA_INT32 ? 4 : 2;
    return {id, kDevice, shape.sizes[0] * shape.strides[0] * size};
  }

  Attributes& Describe(Attributes& attributes, const Binding& binding, const Shape& shape) {
    tensors_.push_back(binding);
    return attributes.set_uid(binding.id)
        .set_dim(shape.sizes)
        .set_stride(shape.strides)
        .set_data_type(fe::detail::convert_from_cudnn_type(shape.type))
        .set_is_pass_by_value(binding.home == kHost);
  }

  Node Read(const Binding& binding, const Shape& shape) {
    Attributes attributes;
    return tensor(Describe(attributes, binding, shape));
  }

  // The frontend returns null for an output that the pass does not have.
  void Write(const Node& output, const Binding& binding, const Shape& shape) {
    if (output) Describe(output->set_output(true), binding, shape);
  }

  // A gradient has no use for y, so the backward pass writes dx over it.
  void AddNorm(const Norm& norm) {
    const bool layer = norm.kind == Norm::Kind::kLayer;
    const Shape whole = Rows(norm.rows, norm.width, problem_.dtype);
    const Shape columns = Rows(1, norm.width, problem_.dtype);
    const Shape statistic = Rows(norm.rows, 1, DType::kF32);
    const Node x = Read(In(Norm::kX), whole);
    const Node w = Read(In(Norm::kW), columns);
    if (pass_ == GraphPass::kBackward) {
      const Node dy = Read(In(layer ? 3 : 2), whole);
      const Node inverse = Read(Kept(kStatistic, statistic), statistic);
      const auto gradients =
          layer ? layernorm_backward(
                      dy, x, w,
                      fe::graph::Layernorm_backward_attributes().set_saved_mean_and_inv_variance(
                          Read(Kept(kMean, statistic), statistic), inverse))
                : rmsnorm_backward(dy, x, w, inverse,
                                   fe::graph::Rmsnorm_backward_attributes().has_dbias(false));
      for (const int i : {0, 1, 2})
        Write(gradients[i], Out(i), Rows(i == 0 ? norm.rows : 1, norm.width, problem_.out_dtype));
      return;
    }
    const auto phase = pass_ == GraphPass::kTraining ? fe::NormFwdPhase_t::TRAINING
                                                     : fe::NormFwdPhase_t::INFERENCE;
    const auto value = static_cast<float>(norm.epsilon);
    Node epsilon = Read({kEpsilon, kHost, 0, BytesOf(&value, 1)}, Rows(1, 1, DType::kF32));
    Node y, mean, inverse;
    if (layer) {
      std::tie(y, mean, inverse) = std::tuple_cat(layernorm(
          x, w, Read(In(Norm::kBias), columns),
          fe::graph::Layernorm_attributes().set_forward_phase(phase).set_epsilon(epsilon)));
    } else {
      std::tie(y, inverse) = std::tuple_cat(rmsnorm(
          x, w, fe::graph::Rmsnorm_attributes().set_forward_phase(phase).set_epsilon(epsilon)));
    }
    Write(y, Out(0), Rows(norm.rows, norm.width, problem_.out_dtype));
    Write(mean, Kept(kMean, statistic), statistic);
    Write(inverse, Kept(kStatistic, statistic), statistic);
  }

  // The scale and the masks, which both passes' options spell alike.
  template <typename Options>
  Options OptionsFor(const Attention& a) {
    Options options;
    options.set_attn_scale(static_cast<float>(a.scale));
    std::vector<int32_t> lengths[2];
    for (int64_t sequence = 0; sequence < a.batch; ++sequence) {
      lengths[0].push_back(static_cast<int32_t>(a.QueriesOf(sequence)));
      lengths[1].push_back(static_cast<int32_t>(a.KeysOf(sequence)));
    }
    if (a.IsRagged()) {
      const Shape shape = Heads(a.batch, 1, 1, 1, CUDNN_DATA_INT32);
      const auto read = [&](int side) {
        Binding binding = Kept(kLengths + side, shape);
        binding.contents = BytesOf(lengths[side].data(), a.batch);
        return Read(binding, shape);
      };
      options.set_padding_mask(true).set_seq_len_q(read(0)).set_seq_len_kv(read(1));
    }
    // A mask that hides nothing is left out. NVIDIA warns against a causal one in decoding.
    const bool left = a.window > 0 && a.window < std::max(a.queries, a.keys);
    const bool right = a.queries > 1 && (a.causal || left);
    if (left) options.set_diagonal_band_left_bound(static_cast<int>(a.window));
    if (right) options.set_diagonal_band_right_bound(a.causal ? 0 : static_cast<int>(a.window - 1));
    if ((left || right) && lengths[0] != lengths[1])
      options.set_diagonal_alignment(fe::DiagonalAlignment_t::BOTTOM_RIGHT);
    return options;
  }

  void AddAttention(const Attention& a) {
    const Shape queries = Heads(a.batch, a.heads, a.queries, a.width, CudnnTypeOf(problem_.dtype));
    const Shape keys = Heads(a.batch, a.kv_heads, a.keys, a.width, queries.type);
    const Shape statistic = Heads(a.batch, a.heads, a.queries, 1, CUDNN_DATA_FLOAT);
    const Node q = Read(In(Attention::kQ), queries);
    const Node k = Read(In(Attention::kK), keys);
    const Node v = Read(In(Attention::kV), keys);
    if (pass_ == GraphPass::kInference || pass_ == GraphPass::kTraining) {
      const auto [y, statistics] =
          sdpa(q, k, v, OptionsFor<fe::graph::SDPA_attributes>(a).set_generate_stats(a.gradient));
      Write(y, a.gradient ? Kept(kSavedY, queries) : Out(0), queries);
      Write(statistics, Kept(kStatistic, statistic), statistic);
      return;
    }
    const auto gradients = sdpa_backward(
        q, k, v, Read(Kept(kSavedY, queries), queries), Read(In(Attention::kDy), queries),
        Read(Kept(kStatistic, statistic), statistic),
        OptionsFor<fe::graph::SDPA_backward_attributes>(a).set_deterministic_algorithm(
            pass_ == GraphPass::kDeterministicBackward));
    for (const int i : {0, 1, 2}) Write(gradients[i], Out(i), i == 0 ? queries : keys);
  }

  // The scalars and the intermediate tensors that the frontend has added.
  void BindOwnTensors() {
    std::unordered_map<int64_t, pass_by_values_t> scalars;
    CheckFrontend(collect_pass_by_value_tensors_subtree(scalars));
    for (const auto& [id, scalar] : scalars) {
      tensors_.push_back(
          {id, kHost, 0, std::visit([](const auto& value) { return BytesOf(&value, 1); }, scalar)});
    }
    std::unordered_map<int64_t, std::tuple<int64_t, int64_t, std::vector<float>>> intermediates;
    int64_t end = 0;
    CheckFrontend(collect_tensors_in_workspace_subtree(intermediates, end));
    for (const auto& [id, entry] : intermediates) {
      // The frontend's codes: 0 is a constant, and 2 needs no preparing. It has others only before
      // kFirstCudnnWithAttention.
      const auto& [code, offset, words] = entry;
      if (code != 0 && code != 2) throw std::logic_error("cudnn-frontend prepares a tensor");
      const std::vector<std::byte> bytes = BytesOf(words.data(), words.size());
      tensors_.push_back(code == 0 ? Binding{id, kDevice, std::ssize(bytes), bytes}
                                   : Binding{id, kWorkspace, offset});
    }
  }

  Problem problem_;
  GraphPass pass_;
  std::vector<Binding> tensors_;
};
#endif

}  // namespace

#ifdef DRIFT_HAVE_CUDNN_FRONTEND
FrontendGraph BuildFrontendGraph(cudnnHandle_t handle, int architecture, const Problem& problem,
                                 GraphPass pass) {
  RequireSupport(architecture, problem);
  const auto built = std::make_shared<Builder>(handle, architecture, problem, pass);
  const Descriptor graph(Descriptor::Handle(built, built->descriptor()));
  return {{handle, architecture, problem, DType::kF32, graph},
          built->tensors(),
          built->WorkspaceBytes(),
          built->Dictated()};
}
#else
FrontendGraph BuildFrontendGraph(cudnnHandle_t, int architecture, const Problem& problem,
                                 GraphPass) {
  RequireSupport(architecture, problem);
  throw Unsupported(
      "the norms and attention need cudnn-frontend, and this build lacks it; tools/setup fetches "
      "it");
}
#endif

}  // namespace drift
