// Measures the speeds in docs/design.md. portable and its rivals run in turn on the same values,
// round after round. It is a benchmark, not a test.
//
// Usage: portable_speed [--python=INTERPRETER] [--threads=N] [GROUP | OP/DTYPE/SHAPE]...
//
// The rivals are each direct CPU variant of the linked libraries and, with --python, PyTorch.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "kernels/backend_list.h"
#include "reference/operation.h"

namespace drift {
namespace {

constexpr int kRounds = 21;
constexpr double kSampleSeconds = 0.01;

// Operations or families, then a type and shapes.
const std::multimap<std::string, std::string>& Groups() {
  static const std::multimap<std::string, std::string> groups{
      {"targets", "gemm/f32/1024x1024x1024,1000x1000x1000,32x32x32,8x4096x4096,64x64x65536"},
      {"targets", "gemm/bf16/1x4096x4096_nt"},
      {"others", "gemm/f32/500x333x1001,32x32x32768,1x4096x4096,1x4096x4096_nt,8x4096x4096_nt"},
      {"others", "gemm/bf16/1024x1024x1024"},
      {"convolutions", "conv/f32/n2_c64_h56_w56_k64_r3_s3_pad1,n2_c256_h56_w56_k64_r1_s1"},
      {"strided", "conv/f32/n2_c3_h224_w224_k64_r7_s7_pad3_stride2"},
      {"strided", "conv/f32/n2_c128_h56_w56_k128_r3_s3_pad1_stride2"},
      {"depthwise", "conv/f32/n2_c192_h28_w28_k192_r3_s3_pad1_g192"},
      {"depthwise", "conv/f32/n2_c96_h56_w56_k96_r3_s3_pad1_stride2_g96"},
      {"depthwise", "conv/f32/n2_c192_h28_w28_k192_r3_s3_pad1_g192_nhwc"},
      {"attention", "attention/f32/b1_h8_hkv8_sq2048_sk2048_d64_causal,b1_h8_hkv8_sq1_sk4096_d64"},
      {"scatter", "scatter_add/f32/n131072_d64_into1000"},
      // distilgpt2 stores its weights k by n, and SmolLM2-135M n by k.
      {"prefill", "gemm/f32/512x2304x768,512x768x3072,512x1536x576_nt,512x576x1536_nt"},
      {"decoding", "gemm/f32/1x2304x768,1x768x3072,1x1536x576_nt,1x49152x576_nt"},
      {"resnet", "conv_fwd/f32/n8_c3_h224_w224_k64_r7_s7_pad3_stride2,n8_c64_h56_w56_k256_r1_s1"},
      {"resnet", "conv_fwd/f32/n8_c256_h14_w14_k256_r3_s3_pad1,n8_c2048_h7_w7_k512_r1_s1"},
      {"resnet", "conv_fwd/f32/n8_c512_h28_w28_k1024_r1_s1_stride2"},
      {"rows", "softmax,norm/f32/4096x4096,8x128256"},
      {"other_rows", "softmax,norm/f32/4096x128,512x768,1x128256"},
      {"other_rows", "softmax,norm/bf16/512x4096"}};
  return groups;
}

double Quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(fraction * static_cast<double>(values.size() - 1))];
}

// A problem's tensors on one device.
struct Placed {
  Placed(Device& device, const Problem& problem, const Inputs& inputs) {
    const auto place = [&](const Tensor& tensor) {
      buffers.push_back(device.Allocate(tensor.storage().size()));
      device.Upload(buffers.back().get(), tensor.storage());
      return buffers.back().get() + Tensor::kGuardBytes;
    };
    for (const Tensor& tensor : inputs) operands.inputs.push_back(place(tensor));
    for (const Tensor& tensor : AllocateOutputs(problem)) operands.outputs.push_back(place(tensor));
  }

  std::vector<Buffer> buffers;
  Operands operands;
};

struct Contender {
  std::string name;
  Device* device;
  const Operands* operands;
  std::unique_ptr<Runner> runner;
  std::vector<double> seconds = {};

  double Median() const { return Quantile(seconds, 0.5); }

  // The first call is not timed. It gives the caches and the threads back to this contender.
  void Sample() {
    const auto time = [&](int64_t calls) {
      const auto loop = [&] {
        for (int64_t i = 0; i < calls; ++i) runner->Run(*operands);
      };
      return device->Time(loop, {}).seconds / static_cast<double>(calls);
    };
    seconds.push_back(time(static_cast<int64_t>(kSampleSeconds / time(1)) + 1));
  }
};

using Team = std::vector<Contender>;

const Contender& Fastest(const Team& team) {
  return *std::ranges::min_element(team, {}, &Contender::Median);
}

void Compare(const Problem& problem, const Backends& backends) {
  const Operation& operation = OperationOf(problem);
  const Inputs inputs = GenerateInputs(problem);
  std::map<Device*, Placed> tensors;
  std::array<Team, 3> teams;  // portable, the linked libraries and PyTorch.
  for (const auto& backend : backends.available) {
    if (!backend->Computes(operation)) continue;
    Device* device = &backend->device();
    const Placed& placed = tensors.try_emplace(device, *device, problem, inputs).first->second;
    for (const Variant& variant : backend->List(problem, {}).variants) {
      std::string name = fmt::format("{}/{}", backend->name(), variant.name);
      if (backend->name() == "openblas") name += " " + Get<std::string>(variant.settings, "kernel");
      const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
      if (has("wino") || (backend->is_framework() && !has("/default/") && !has("flash"))) continue;
      teams[backend->name() == "portable" ? 0
            : backend->is_framework()     ? 2
                                          : 1]
          .push_back({name, device, &placed.operands, backend->Prepare(problem, variant)});
    }
  }
  if (teams[0].empty() || teams[1].size() + teams[2].size() == 0)
    return fmt::print("{}: nothing to compare\n", NameOf(problem));

  for (int round = 0; round < kRounds; ++round) {
    for (Team& team : teams) {
      for (Contender& contender : team) contender.Sample();
      if (round != 2 || team.empty()) continue;
      // No more time goes on a variant that is far behind another.
      const double best = Fastest(team).Median();
      std::erase_if(team,
                    [&](const Contender& other) { return Quantile(other.seconds, 0) > 2 * best; });
    }
  }

  const Contender& ours = teams[0][0];
  const bool by_bytes = operation.IsBoundByMemory();
  const double work =
      by_bytes ? InputBytes(problem) + OutputBytes(problem) : operation.Flops(problem);
  fmt::print("{}, {}: {:.1f} {}/s\n", NameOf(problem), ours.name, work / ours.Median() * 1e-9,
             by_bytes ? "GB" : "GFLOP");
  for (const Team& team : std::span(teams).subspan(1)) {
    if (team.empty()) continue;
    const Contender& rival = Fastest(team);
    std::vector<double> ratios(kRounds);
    for (int round = 0; round < kRounds; ++round)
      ratios[round] = rival.seconds[round] / ours.seconds[round];
    fmt::print("  {:.2f} (quartiles {:.2f} to {:.2f}, minima {:.2f}) of {}\n",
               Quantile(ratios, 0.5), Quantile(ratios, 0.25), Quantile(ratios, 0.75),
               Quantile(rival.seconds, 0) / Quantile(ours.seconds, 0), rival.name);
  }
}

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

void AddProblems(const std::string& text, std::vector<Problem>& problems) {
  const std::vector<std::string> parts = Split(text, '/');
  const auto dtype = std::ranges::find_if(
      kAllDTypes, [&](DType each) { return parts.size() == 3 && NameOf(each) == parts[1]; });
  if (dtype == kAllDTypes.end()) {
    std::set<std::string> names;
    for (const auto& group : Groups()) names.insert(group.first);
    throw std::invalid_argument(
        fmt::format("'{}' is neither OP/DTYPE/SHAPE nor one of {}", text, fmt::join(names, ", ")));
  }
  for (const std::string& shape : Split(parts[2], ',')) {
    for (const std::string& name : Split(parts[0], ',')) {
      // A family may have the name of one of its operations.
      const size_t before = problems.size();
      for (const Operation* operation : AllOperations()) {
        if (operation->name() != name && operation->family() != name) continue;
        problems.push_back({operation->Read({shape, *dtype}), *dtype, *dtype, InputKind::kNormal});
        operation->Validate(problems.back());
      }
      if (problems.size() == before) throw std::invalid_argument(name + " is no operation");
    }
  }
}

void Main(const std::vector<std::string>& arguments) {
  BackendOptions options{.threads = {1, 2}, .use_gpu = false, .threads_given = true};
  std::vector<std::string> names{"openblas", "onednn", "portable"};
  std::vector<Problem> problems;
  for (const std::string& argument : arguments) {
    const std::string value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--python=")) {
      options.python = value;
      names.emplace_back("torch");
    } else if (argument.starts_with("--threads=")) {
      options.threads = {std::stoi(value)};
    } else if (Groups().contains(argument)) {
      for (auto [line, end] = Groups().equal_range(argument); line != end; ++line)
        AddProblems(line->second, problems);
    } else {
      AddProblems(argument, problems);
    }
  }
  if (problems.empty())
    throw std::invalid_argument("name a group, such as targets, or OP/DTYPE/SHAPE");
  if (std::ranges::any_of(problems,
                          [](const Problem& each) { return OperationOf(each).IsBoundByMemory(); }))
    names.emplace_back("eigen");
  for (const int threads : std::vector(options.threads)) {
    options.threads = {threads};
    const Backends backends = OpenBackends(names, options);
    for (const std::string& name : names) {
      if (backends.unavailable.contains(name))
        fmt::print("No {}: {}\n", name, backends.unavailable.at(name));
    }
    for (const Problem& problem : problems) Compare(problem, backends);
  }
}

}  // namespace
}  // namespace drift

int main(int argc, char** argv) {
  try {
    drift::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
