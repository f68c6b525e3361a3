#include "kernels/onednn/onednn_conv.h"

#include <omp.h>

#include <unordered_map>
#include <utility>

#include "kernels/onednn/onednn_common.h"

namespace drift {
namespace {

using Part = Conv::Part;
using Tag = dnnl::memory::format_tag;

dnnl::memory::desc Wanted(const dnnl::primitive_desc& chosen,
                          const OnednnConv::Argument& argument) {
  return chosen.query_md(dnnl::query::exec_arg_md, argument.id);
}

class ConvRunner : public Runner {
 public:
  ConvRunner(const dnnl::engine& engine, const dnnl::primitive_desc& chosen,
             const std::array<OnednnConv::Argument, 3>& arguments)
      : stream_(engine), primitive_(chosen) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      Port& port = ports_[i];
      port.stored = port.used = dnnl::memory(arguments[i].stored, engine, nullptr);
      if (const dnnl::memory::desc wanted = Wanted(chosen, arguments[i]);
          wanted != arguments[i].stored) {
        port.used = dnnl::memory(wanted, engine);
        port.reorder =
            i < 2 ? dnnl::reorder(port.stored, port.used) : dnnl::reorder(port.used, port.stored);
      }
      arguments_[arguments[i].id] = port.used;
    }
    arguments_[DNNL_ARG_SCRATCHPAD] = dnnl::memory(chosen.scratchpad_desc(), engine);
  }

  void Run(const Operands& operands) override {
    for (size_t i = 0; i < 2; ++i) {
      Port& input = ports_[i];
      input.stored.set_data_handle(const_cast<std::byte*>(operands.inputs[i]));
      if (input.reorder) input.reorder.execute(stream_, input.stored, input.used);
    }
    Port& output = ports_.back();
    output.stored.set_data_handle(operands.outputs[0]);
    primitive_.execute(stream_, arguments_);
    if (output.reorder) output.reorder.execute(stream_, output.used, output.stored);
    stream_.wait();
  }

 private:
  struct Port {
    dnnl::memory stored, used;
    dnnl::reorder reorder;  // Empty if the two are the same.
  };

  dnnl::stream stream_;
  dnnl::primitive primitive_;
  std::array<Port, 3> ports_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

}  // namespace

OnednnConv::OnednnConv(dnnl::engine engine, const Problem& problem, int threads)
    : engine_(std::move(engine)),
      problem_(problem),
      conv_(std::get<Conv>(problem.op)),
      attributes_(StrictAttributes()) {
  // Implementations plan for the thread count in force when they are created.
  omp_set_num_threads(threads);
  const auto input = [&](Part part) {
    constexpr std::array kIds{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST};
    return Argument{kIds[static_cast<size_t>(part)], MemoryOf(part, false)};
  };
  constexpr std::array kOutputIds{DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DST};
  arguments_ = {
      input(conv_.Inputs()[0]), input(conv_.Inputs()[1]),
      Argument{kOutputIds[static_cast<size_t>(conv_.Output())], MemoryOf(conv_.Output(), false)}};
  // Frameworks hand over channels-last tensors as they are, and let oneDNN choose otherwise. That
  // request comes first, since its first answer is the default.
  requests_ = {{dnnl::algorithm::convolution_direct, !conv_.nhwc},
               {dnnl::algorithm::convolution_direct, conv_.nhwc},
               {dnnl::algorithm::convolution_winograd, true}};
  if (conv_.pass == Conv::Pass::kForward)
    requests_.push_back(
        {dnnl::algorithm::convolution_winograd, true, dnnl::prop_kind::forward_inference});
  if (!Next()) {
    throw Unsupported(fmt::format("no implementation for this {} to {} problem on this CPU",
                                  NameOf(problem.dtype), NameOf(problem.out_dtype)));
  }
}

dnnl::memory::desc OnednnConv::MemoryOf(Part part, bool any_layout) const {
  std::vector<int64_t> shape = conv_.LayoutOf(part).shape;
  // By the number of dimensions, channels first and then last.
  constexpr Tag kPlain[][2]{{Tag::ncw, Tag::nwc}, {Tag::nchw, Tag::nhwc}, {Tag::ncdhw, Tag::ndhwc}};
  constexpr Tag kGrouped[][2]{
      {Tag::goiw, Tag::gowi}, {Tag::goihw, Tag::gohwi}, {Tag::goidhw, Tag::godhwi}};
  const bool grouped = part == Part::kW && conv_.groups > 1;
  const Tag tag = (grouped ? kGrouped : kPlain)[conv_.dimensions - 1][conv_.nhwc ? 1 : 0];
  if (grouped) {
    shape[0] /= conv_.groups;
    shape.insert(shape.begin(), conv_.groups);
  }
  return {shape, OnednnType(part == conv_.Output() ? problem_.out_dtype : problem_.dtype),
          any_layout ? Tag::any : tag};
}

// oneDNN 2 wants the operation described in an object of its own.
void OnednnConv::Ask(const Request& request) {
  const dnnl::memory::desc x = MemoryOf(Part::kX, request.any_layout);
  const dnnl::memory::desc w = MemoryOf(Part::kW, true);
  const dnnl::memory::desc y = MemoryOf(Part::kY, request.any_layout);
  const dnnl::memory::dims strides = conv_.EachAxis(&Conv::Axis::stride);
  const dnnl::memory::dims gaps =
      conv_.EachAxis([](const Conv::Axis& axis) { return axis.dilation - 1; });
  const dnnl::memory::dims pads = conv_.EachAxis(&Conv::Axis::pad);
  const auto forward = [&](dnnl::algorithm algorithm, const auto&... tensors) {
    using Forward = dnnl::convolution_forward;
#if DNNL_VERSION_MAJOR < 3
    const auto operation = std::make_shared<Forward::desc>(request.forward, algorithm, tensors...,
                                                           strides, gaps, pads, pads);
    operation_ = operation;
    return Forward::primitive_desc(*operation, attributes_, engine_, /*allow_empty=*/true);
#else
    return Forward::primitive_desc(engine_, request.forward, algorithm, tensors..., strides, gaps,
                                   pads, pads, attributes_, /*allow_empty=*/true);
#endif
  };
  const auto backward = [&]<typename Backward>(Backward* /*pass*/) {
    // A backward pass must name a forward one, of which the CPU's implementations read nothing.
    const auto plain = [](const dnnl::memory::dims& shape) {
      return dnnl::memory::desc(shape, OnednnType(DType::kF32), Tag::any);
    };
#if DNNL_VERSION_MAJOR < 3
    hint_ = forward(dnnl::algorithm::convolution_direct, plain(x.dims()), plain(w.dims()),
                    plain(y.dims()));
    const auto operation = std::make_shared<typename Backward::desc>(request.algorithm, x, w, y,
                                                                     strides, gaps, pads, pads);
    operation_ = operation;
    return typename Backward::primitive_desc(*operation, attributes_, engine_, hint_,
                                             /*allow_empty=*/true);
#else
    hint_ = forward(dnnl::algorithm::convolution_direct, plain(x.get_dims()), plain(w.get_dims()),
                    plain(y.get_dims()));
    return typename Backward::primitive_desc(engine_, request.algorithm, x, w, y, strides, gaps,
                                             pads, pads, hint_, attributes_, /*allow_empty=*/true);
#endif
  };
  try {
    if (conv_.pass == Conv::Pass::kForward) current_ = forward(request.algorithm, x, w, y);
    if (conv_.pass == Conv::Pass::kDataGradient)
      current_ = backward(static_cast<dnnl::convolution_backward_data*>(nullptr));
    if (conv_.pass == Conv::Pass::kWeightGradient)
      current_ = backward(static_cast<dnnl::convolution_backward_weights*>(nullptr));
  } catch (const dnnl::error& error) {
    // Types that it has no accumulator for are refused before any implementation is asked.
    if (error.status != dnnl_invalid_arguments && error.status != dnnl_unimplemented) throw;
    current_ = {};
  }
}

bool OnednnConv::Advance() {
  first_answer_ = false;
  if (current_ && current_.next_impl()) return true;
  earlier_.merge(present_);
  while (asked_ < requests_.size()) {
    Ask(requests_[asked_++]);
    first_answer_ = true;
    if (current_) return true;
  }
  return false;
}

// The requests overlap. An implementation that an earlier one gave is the same variant.
bool OnednnConv::Next() {
  while (Advance()) {
    const std::string name = Describe().name;
    if (earlier_.contains(name)) continue;
    present_.insert(name);
    return true;
  }
  return false;
}

bool OnednnConv::Reorders(size_t argument) const {
  return Wanted(current_, arguments_[argument]) != arguments_[argument].stored;
}

Variant OnednnConv::Describe() const {
  Variant variant = OnednnVariant(problem_, current_);
  // In lower case, --benchmark_filter=gemm would take it.
  for (size_t at = 0; (at = variant.name.find("gemm")) != std::string::npos;)
    variant.name.replace(at, 4, "GEMM");
  const size_t filter = conv_.pass == Conv::Pass::kWeightGradient ? 2 : 1;
  bool reorders_images = false;
  int64_t bytes = variant.workspace_bytes.value_or(0);
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (!Reorders(i)) continue;
    reorders_images |= i != filter;
    bytes += static_cast<int64_t>(Wanted(current_, arguments_[i]).get_size());
  }
  if (reorders_images) variant.name += "/reorder";
  variant.workspace_bytes = bytes;
  variant.is_default = asked_ == 1 && first_answer_;
  const bool winograd = requests_[asked_ - 1].algorithm == dnnl::algorithm::convolution_winograd;
  variant.settings["algorithm"] = std::string(winograd ? "winograd" : "direct");
  variant.settings["reorders_images"] = reorders_images;
  variant.settings["reorders_filter"] = Reorders(filter);
  if (winograd) {
    variant.arithmetic.transform = Transform::kWinograd;
    variant.arithmetic.winograd_tile = variant.name.find("2x3") != std::string::npos   ? 4
                                       : variant.name.find("4x3") != std::string::npos ? 6
                                                                                       : 0;
  }
  return variant;
}

std::unique_ptr<Runner> OnednnConv::MakeRunner() const {
  try {
    return std::make_unique<ConvRunner>(engine_, current_, arguments_);
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented) throw;
    throw Unsupported("oneDNN cannot reorder these tensors into the layout that it wants");
  }
}

}  // namespace drift
