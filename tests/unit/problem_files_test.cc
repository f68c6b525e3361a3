// Logs, tables and tensor files, on the fuzzers' seeds and on damaged copies of them.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <random>

#include "bench/import/in_use.h"
#include "bench/import/named_suites.h"
#include "bench/import/scan.h"
#include "tests/fuzz/properties.h"
#include "tests/unit/support.h"

namespace drift {
namespace {

std::string SeedFile(const std::string& name) {
  std::ifstream file(std::filesystem::path(DRIFT_SEEDS) / name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// A line per problem and use, then one per reason to skip; or else the refusal.
std::string Imported(const std::string& bytes) {
  ProblemList list;
  try {
    LineReader lines = LineReader::OfText(bytes);
    LogReader logs(list);
    ReadLogOrTable(lines, logs, list);
    logs.Finish();
  } catch (const UsageError& error) {
    return error.what();
  }
  std::string skipped;
  for (const auto& [reason, count] : list.skipped())
    skipped += fmt::format("{} {}\n", count, reason);
  std::string text;
  for (const auto& [problem, usage] : std::move(list).Take(/*costliest_first=*/false)) {
    std::string name = NameOf(problem);
    if (name.ends_with("/uniform")) name.resize(name.size() - 8);
    for (const auto& [use, calls] : usage.calls)
      text += fmt::format("{} x{}{}{}\n", name, calls, use.variant.empty() ? "" : " ", use.variant);
  }
  return text + skipped;
}

std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

// The calls of tests/fuzz/loggers, with the column-major ones turned round.
std::string CublasProducts(const std::string& algorithm_999) {
  return "gemm/f32/5x7x3_tn_ldb9 x1 cublas/default\n"
         "gemm/f16/4x6x10_b3 x1 cublas/acc_f16\n"
         "gemm/f32/2x8x12_b5_nt x1 cublas/fast_bf16\n"
         "gemm/f16/3x14x6_b2 x1 cublas/acc_f16/algo:103\n"
         "gemm/f32/6x9x15_nt x1 " +
         algorithm_999 +
         "\ngemm/f16/6x9x16_nt x1 cublas/unknown\n"
         "gemm/bf16_to_f32/1x11x20_b4_nt x1 cublas/gemv/default\n";
}

const std::pair<const char*, std::string> kSeedAnswers[] = {
    {"cublas/real.log",
     "gemm/f32/3x2x4_tn x1 cublas/default\n"
     "gemm/f16/3x2x4_b5_tn x1 cublas/default\n"},
    {"cublas/products_11.8.log", CublasProducts("cublas/unknown")},
    {"cublas/products_13.1.log", CublasProducts("cublas/default/autotune")},
    {"cublas/workspaces_12.8.log",
     "gemm/f16/1x8x16_nt x1 cublas/default\n"
     "gemm/f16/2x8x16_nt x1 cublas/default/ws:128KiB\n"
     "gemm/f16/3x8x16_nt x1 cublas/default/ws:0\n"
     "gemm/f16/4x8x16_nt x1 cublas/default\n"
     "3 not a matrix product or a convolution\n"},
    {"cublaslt/matmul_12.8.log",
     "gemm/f16/8x32x256_nt_lda264_ldc64_bias x1 "
     "cublaslt/algo:6/tile:64x64/splitk:4/reduce:output/stages:32x3/swizzle:1\n"
     "gemm/f32/5x6x7_b3_nt x1 cublaslt/algo:21/tile:128x64/tf32\n"
     "gemm/e4m3/16x48x32 x1 cublaslt/algo:35/fast_accum\n"
     "gemm/f32/5x7x3_tn_ldb9 x1 cublaslt/algo:0\n"
     "4 not an execution of a product\n"},
    {"cudnn/graph_8.9.log",
     "conv_dgrad/f32/n1_c12_h9_w10_k6_r1_s3_pad0x2_stride1_dil1x2_g3 x1 cudnn/engine:0\n"
     "conv_wgrad/f16/n5_c2_h7_w8_k4_r2_s2_pad0_stride1x2_dil1_g1_nhwc x1 cudnn/engine:0\n"
     "conv_fwd/f32/n3_c8_h11_w6_k16_r3_s2_pad1x0_stride2x1_dil1_g1_nhwc x1 cudnn/engine:0\n"},
    {"cudnn/graph_9.10.log",
     "conv_dgrad/f32/n1_c12_h9_w10_k6_r1_s3_pad0x2_stride1_dil1x2_g3 x1 cudnn/engine:0\n"
     "conv_wgrad/f16/n5_c2_h7_w8_k4_r2_s2_pad0_stride1x2_dil1_g1_nhwc x1 cudnn/engine:0\n"
     "conv_fwd/f32/n3_c8_h11_w6_k16_r3_s2_pad1x0_stride2x1_dil1_g1_nhwc x1 "
     "cudnn/engine:47/tile:3/stages:2/fast_f16\n"},
    {"cudnn/real_graph.log",
     "conv_fwd/f16/n2_c8_h9_w7_k16_r3_s3_pad1_stride1_dil1_g1_nhwc x1 "
     "cudnn/engine:47/tile:15/ldga:3/tilek:1/stages:0/ldgc:0\n"
     "conv_wgrad/f16/n2_c8_h9_w7_k16_r3_s3_pad1_stride1_dil1_g1_nhwc x1 cudnn/engine:0\n"},
    {"cudnn/real_legacy.log",
     "conv_dgrad/f32/n2_c8_h9_w7_k16_r3_s3_pad1_stride1_dil1_g2_nhwc x1 "
     "cudnn/legacy/ALGO_1/math:default\n"
     "conv_wgrad/f32/n2_c8_h9_w7_k16_r3_s3_pad1_stride1_dil1_g2_nhwc x1 "
     "cudnn/legacy/ALGO_3/math:default\n"},
    {"mkl/pytorch.log",
     "gemm/f32/8x100x8192_nt x1 mkl/sgemm\n"
     "gemm/f32/8x10x100_nt x2 mkl/sgemm\n"
     "gemm/f32/20x40x30_b6 x1 mkl/sgemm_batch\n"
     "gemm/f64/20x40x30_b6_nt x1 mkl/dgemm_batch\n"
     "gemm/f32/1x200x300_nt x1 mkl/sgemv\n"},
    {"mkl/calls_2026.1.log",
     "gemm/f32/5x4x6_b7_tn_ldb8 x1 mkl/sgemm_batch_strided\n"
     "gemm/bf16_to_f32/3x9x6_nt x1 mkl/gemm_bf16bf16f32\n"
     "1 drift_bench has no type complex\n"
     "2 not a matrix product or a convolution\n"},
    {"onednn/pytorch.log",
     "conv_fwd/f32/n8_c16_h32_w32_k32_r3_s5_pad1x2_stride2_dil1_g2 x1 onednn/jit:avx512_core\n"
     "conv_dgrad/f32/n8_c16_h32_w32_k32_r3_s5_pad1x2_stride2_dil1_g2 x1 onednn/jit:avx512_core\n"
     "conv_wgrad/f32/n8_c16_h32_w32_k32_r3_s5_pad1x2_stride2_dil1_g2 x1 onednn/jit:avx2\n"
     "gemm/bf16/24x512x768_nt_beta1 x1 onednn/brg_matmul:avx512_core_bf16\n"
     "gemm/bf16/64x48x128_b6 x1 onednn/brg_matmul:avx512_core_bf16\n"
     "conv_fwd/f32/n4_c16_h1_w500_k8_r1_s3_pad0x2_stride1_dil1x2_g1 x1 onednn/jit:avx512_core\n"
     "conv_fwd/f32/n4_c16_h20_w20_k8_r3_s3_pad0_stride1_dil1_g1_nhwc x1 "
     "onednn/brg_conv_fwd:avx512_core\n"
     "conv_fwd/f32/n4_c16_d8_h20_w20_k8_t3_r3_s3_pad0_stride1_dil1_g1 x1 onednn/jit:avx512_core\n"
     "conv_dgrad/f32/n4_c8_h41_w41_k16_r3_s3_pad0_stride2_dil1_g1_nhwc x1 "
     "onednn/brg_deconv:avx512_core_brgconv_strided:avx512_core\n"
     "1 not a matrix product or a convolution\n"},
    {"onednn/calls_3.12.log",
     "gemm/f32/3x6x20_nt x1 onednn/brg_matmul:avx512_core\n"
     "gemm/f32/3x20x6 x1 onednn/brg_matmul:avx512_core\n"
     "gemm/f32/6x20x3_tn x1 onednn/brg_matmul:avx512_core\n"
     "gemm/f32/2x5x7_nt_bias x1 onednn/brg_matmul:avx512_core\n"
     "gemm/f32/24x40x32_nt_beta0.5 x1 onednn/brg_matmul:avx512_core/fpmath:fast_bf16\n"
     "1 drift_bench has no type s8\n"},
    {"tunableop/from_source.csv",
     "gemm/f16/4x30x20_nt x1\n"
     "gemm/bf16/4x30x20_nt_ldb24_bias x1 tunableop/Gemm_Hipblaslt_7\n"
     "gemm/f32/6x8x4_b3_tn x1\n"
     "gemm/e4m3/16x32x64 x1\n"
     "1 drift_bench has no type Float8e4m3fnuz\n"},
    {"table/spreadsheet.csv", "gemm/f16/8x64x1024_nt_alpha0.5 x1\ngemm/bf16/8x32x64 x1\n"},
    {"table/mixed.csv",
     "conv_wgrad/f32/n2_c4_h9_w9_k6_r3_s3_pad1_stride1x2_dil1_g2_nhwc x3 cudnn/engine:1\n"
     "gemm/f32/4x5x6_nt_bias x7\n"
     "sum/f32/100 x1\n"}};

TEST(ProblemFiles, EverySeedGivesItsProblemsHoweverItWasSavedOrPasted) {
  for (const auto& [name, answer] : kSeedAnswers) {
    SCOPED_TRACE(name);
    const std::string text = SeedFile(name);
    EXPECT_EQ(Imported(text), answer);
    EXPECT_EQ(Imported("\xef\xbb\xbf" + Replaced(text, "\n", "\r\n")), answer);
    EXPECT_EQ(Imported(Replaced(text, "\n", "\r")), answer);
    std::string utf16 = "\xff\xfe";
    for (const char letter : Replaced(text, "\n", "\r\n")) utf16.append({letter, '\0'});
    EXPECT_THAT(Imported(utf16), testing::StartsWith("it is UTF-16; save it as UTF-8"));
    if (std::string_view(name).starts_with("table")) continue;
    EXPECT_EQ(Imported("m,n,k\n**" + Replaced(text, "\n", "**\nHi! loss=2\n  > [rank0]: **")),
              answer);
    EXPECT_EQ(Imported(Replaced(Replaced(text, "    ", " "), "  ", " ")), answer);
    EXPECT_EQ(Imported(Replaced(text, " ", "\xc2\xa0")), answer);
  }
}

TEST(ProblemFiles, CudnnsConvolutionsKeepTheirDimensions) {
  std::string volume = SeedFile("cudnn/real_legacy.log");
  std::string line = volume;
  for (const auto& [two, three, one] : std::initializer_list<std::array<const char*, 3>>{
           {"[16,4,3,3]", "[16,4,2,3,3]", "[16,4,3]"},
           {"[2,8,9,7]", "[2,8,5,9,7]", "[2,8,7]"},
           {"[2,16,9,7]", "[2,16,4,9,7]", "[2,16,7]"},
           {"[504,1,56,8]", "[2520,1,504,56,8]", "[56,1,8]"},
           {"[1008,1,112,16]", "[4032,1,1008,112,16]", "[112,1,16]"},
           {"padA: type=int; val=[1,1]", "padA: type=int; val=[0,1,1]", "padA: type=int; val=[1]"},
           {"[1,1]", "[1,1,1]", "[1]"}}) {
    volume = Replaced(volume, two, three);
    line = Replaced(line, two, one);
  }
  EXPECT_THAT(Imported(volume),
              testing::StartsWith(
                  "conv_dgrad/f32/n2_c8_d5_h9_w7_k16_t2_r3_s3_pad0x1x1_stride1_dil1_g2_ndhwc x1"));
  EXPECT_THAT(Imported(line),
              testing::StartsWith("conv_dgrad/f32/n2_c8_w7_k16_s3_pad1_stride1_dil1_g2_nwc x1"));
}

TEST(ProblemFiles, ALogThatIsCutNeverGivesAnotherShape) {
  for (const char* name :
       {"cublas/real.log", "cudnn/real_legacy.log", "mkl/pytorch.log", "onednn/calls_3.12.log"}) {
    const std::string text = SeedFile(name);
    const std::string whole = Imported(text);
    for (size_t size = 1; size < text.size(); size += 3) {
      std::istringstream lines(Imported(text.substr(0, size)));
      for (std::string line; std::getline(lines, line);) {
        if (!line.starts_with("gemm/") && !line.starts_with("conv_")) continue;
        ASSERT_THAT(whole, testing::HasSubstr(line.substr(0, line.find(' ') + 1))) << name << size;
      }
    }
  }
}

TEST(ProblemFiles, ANumberThatTheEndOfTheFileMayHaveCutIsNotTaken) {
  const std::string text = SeedFile("cublas/products_13.1.log");
  const std::string_view last = "batchCount: type=int; val=3";
  const std::string start = text.substr(0, text.find(last) + last.size());
  EXPECT_THAT(Imported(start), testing::EndsWith("\n1 incomplete: it lacks batchCount\n"));
  EXPECT_THAT(Imported(start + "2\n"), testing::EndsWith("4x6x10_b32 x1 cublas/unknown\n"));
}

TEST(ProblemFiles, AValueThatIsNotUnderstoodIsReportedAndNotGuessed) {
  for (const auto& [seed, from, to, said] : std::initializer_list<std::array<const char*, 4>>{
           {"cublas/real.log", "I! cuBLAS", "I! BLAS",
            "2 incomplete: it lacks the line that names"},
           {"cublas/real.log", "OP_T(1)", "OP_CONJG(3)", "transpose CUBLAS_OP_CONJG is not"},
           {"cublas/real.log", "COMPUTE_32F", "COMPUTE_32F_FAST_8F", "b5_tn x1 cublas/unknown"},
           {"cublas/real.log", "computeType:", "compute:", "b5_tn x1 cublas/unknown"},
           {"cublas/real.log", "DEFAULT_TENSOR_OP(99)", "NEW(998)", "b5_tn x1 cublas/unknown"},
           {"cublas/workspaces_12.8.log", "DEFAULT_MATH", "NEW_MATH", "x1 cublas/unknown"},
           {"cublas/workspaces_12.8.log", "131072", "?", "2x8x16_nt x1 cublas/unknown"},
           {"cublaslt/matmul_12.8.log", "FAST_TF32", "FAST_8F", "b3_nt x1 cublaslt/unknown"},
           {"cublaslt/matmul_12.8.log", "transb=OP_T", "transb=OP_5", "2 the transpose OP_5"},
           {"cudnn/real_legacy.log", "DEFAULT_MATH", "NEW_MATH", "nhwc x1 cudnn/unknown"},
           {"cudnn/graph_8.9.log", "CROSS_CORRELATION", "NEW", "3 its convolution mode is not"},
           {"cudnn/graph_8.9.log", "_OPERATION_", "_STEP_",
            "3 incomplete: it lacks the operations"},
           {"mkl/pytorch.log", "SGEMM(T", "SGEMM(X", "3 the transpose X is not"},
           {"mkl/pytorch.log", "SGEMM(", "SCGEMM(", "3 drift_bench has no type complex"},
           {"onednn/calls_3.12.log", "fpmath:bf16", "fpmath:any", "x1 onednn/unknown"},
           {"onednn/calls_3.12.log", "fpmath:bf16", "acc-mode:f16", "x1 onednn/unknown"},
           {"onednn/calls_3.12.log", "backward_data", "sideways", "1 its pass is not understood"},
           {"tunableop/from_source.csv", ",nt_", ",nx_", "1 the transpose x is not"}}) {
    EXPECT_THAT(Imported(Replaced(SeedFile(seed), from, to)), testing::HasSubstr(said)) << to;
  }
}

TEST(ProblemFiles, AWorkspaceBelongsToOneProcess) {
  std::string text = SeedFile("cublas/workspaces_12.8.log");
  text.insert(text.find("Process=") + 8, "9");
  EXPECT_THAT(Imported(text), testing::HasSubstr("2x8x16_nt x1 cublas/default\n"));
}

// What no version at hand writes: the spellings of MKL-DNN 1.0 and oneDNN 1.x, and rarer calls.
TEST(ProblemFiles, OnednnsOtherSpellingsAreRead) {
  for (const auto& [line, answer] : std::initializer_list<std::pair<const char*, const char*>>{
           {"mkldnn_verbose,exec,convolution,gemm:jit,forward_inference,src_f32::blocked:abc:f0 "
            "wei_f32::blocked:abc:f0 dst_f32::blocked:abc:f0,alg:convolution_direct,"
            "mb3_ic4oc5_iw9ow7kw3sw1dw0pw0,0.7",
            "conv_fwd/f32/n3_c4_w9_k5_s3_pad0_stride1_dil1_g1 x1 onednn/GEMM:jit\n"},
           {"dnnl_verbose,exec,cpu,matmul,gemm:jit,undef,src_f32::blocked:ba:f0 "
            "wei_f32::blocked:ab:f0 dst_f32::blocked:ab:f0,,,m5n6k7,1.5",
            "gemm/f32/5x6x7_tn x1 onednn/gemm:jit\n"},
           {"onednn_verbose,1712345678.5,primitive,exec,cpu,matmul,brg,undef,"
            "src_f32::blocked:abc:160x40x1:f0 wei_f32::blocked:acb::f0 "
            "dst_f32::blocked:abc::f0,,,2x4x32:1x32x16,0.1",
            "gemm/f32/8x16x32_nt_lda40 x1 onednn/brg\n"}}) {
    EXPECT_EQ(Imported(line), answer);
  }
  EXPECT_THAT(Imported(Replaced(SeedFile("onednn/pytorch.log"), "oh18", "oh19")),
              testing::HasSubstr("2 its padding differs from one side to the other"));
}

// Inside cuBLAS, cuBLASLt's functions carry the types in their names.
TEST(ProblemFiles, ACallThatCublasPassesOnCountsOnce) {
  const std::string classic = SeedFile("cublas/products_13.1.log");
  const std::string direct = SeedFile("cublaslt/matmul_12.8.log");
  const std::string inner = Replaced(direct, "[cublasLtMatmul]", "[cublasLtSSSMatmul]");
  const auto counted = testing::HasSubstr("5x7x3_tn_ldb9 x1 cublas/default");
  EXPECT_THAT(Imported(classic + direct), counted);
  EXPECT_THAT(Imported(classic + inner), testing::Not(testing::HasSubstr("_ldb9 x1 cublas/")));
  EXPECT_THAT(Imported(classic + classic + inner), counted);
}

TEST(ProblemFiles, CublasModesComeFromTheComputeTypeAndTheMathMode) {
  const auto with = [](const std::string& math) {
    return Imported(Replaced(SeedFile("cublas/real.log"), "GPU=0;", "GPU=0; MathMode=" + math));
  };
  EXPECT_THAT(with("CUBLAS_TF32_TENSOR_OP_MATH"), testing::HasSubstr("3x2x4_tn x1 cublas/tf32"));
  EXPECT_THAT(with("CUBLAS_DEFAULT_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION"),
              testing::EndsWith("cublas/default\ngemm/f16/3x2x4_b5_tn x1 cublas/reduce:compute\n"));
  EXPECT_THAT(Imported(Replaced(Replaced(SeedFile("cublas/real.log"), "DEFAULT_TENSOR_OP(99)",
                                         "ALGO3_TENSOR_OP(103)"),
                                "COMPUTE_32F", "COMPUTE_16F")),
              testing::EndsWith("cublas/acc_f16/algo:103\n"));
}

// Element [i, l] of BLAS's op(A) must lie where element [l, i] of our B does, and so on.
TEST(ProblemFiles, AColumnMajorCallReadsTheSameMemory) {
  std::mt19937 random(1);
  const auto from = [&](int64_t lowest) { return lowest + static_cast<int64_t>(random() % 5); };
  for (int round = 0; round < 200; ++round) {
    Call::Blas blas{random() % 2 == 0, random() % 2 == 0, from(2), from(2), from(2), 0, 0, 0};
    blas.lda = from(blas.trans_a ? blas.k : blas.m);
    blas.ldb = from(blas.trans_b ? blas.n : blas.k);
    blas.ldc = from(blas.m);
    Call call;
    const Gemm gemm = call.SetProduct(blas);
    ASSERT_EQ(call.why_skipped, "");
    const int64_t i = from(0) % blas.m, j = from(0) % blas.n, l = from(0) % blas.k;
    EXPECT_EQ(gemm.LayoutOf(gemm.B()).OffsetOf(l * gemm.n + i),
              blas.trans_a ? l + i * blas.lda : i + l * blas.lda);
    EXPECT_EQ(gemm.LayoutOf(gemm.A()).OffsetOf(j * gemm.k + l),
              blas.trans_b ? j + l * blas.ldb : l + j * blas.ldb);
    EXPECT_EQ(gemm.LayoutOf(gemm.C()).OffsetOf(j * gemm.n + i), i + j * blas.ldc);
  }
}

TEST(ProblemFiles, TablesAsPeopleSaveThemReadTheSame) {
  for (const char* table :
       {"m,n,k,dtype\n8,1024,3,f16", "K\tDType\tN\tM\n\n3\thalf\t1024\t8\n\t\t\t\n",
        "sep=;\nThe shape of each layer\nm;n;k;type;\n8;1 024;3;float16;\n",
        ",m , n,k,dtype\n0,8.0,\"1,024\", 3 ,FP16\n", "# m n k dtype\n8e0  1.024000e+03 3 f16\n",
        "| M (tokens) | N | K | Precision |\n|---|--:|---|---|\n| 8 | 1024 | 3 | fp16 |\n",
        "```\nm,n,k,dtype\n8,1024,3,f16\n```",
        "shape,dtype\n# a remark\n8 x 1024 x 3,f16\nshape,dtype\n"}) {
    EXPECT_EQ(Imported(table), "gemm/f16/8x1024x3 x1\n") << table;
  }
  EXPECT_EQ(Imported("layer,m,n,k\nup,1,2,3\n#2,1,2,4\nTotal:,2,4,7"),
            "gemm/f32/1x2x3 x1\n1 a row of totals\n1 the row starts with #, as a comment does\n");
}

TEST(ProblemFiles, OtherToolsHeadingsAndPairsAreRead) {
  EXPECT_EQ(Imported("B,M,N,K,a_t,b_t\n5,1,2,3,false,true"), "gemm/f32/1x2x3_b5_nt x1\n");
  for (const char* rest : {"padding,stride\n(1, 0);[2,3]", "pad,stride\n1x0;2x3",
                           "pad_h,hstride,wstride\n1;2;3", "pad_h,u,v\n1;2;3"}) {
    const Words lines = SplitAt(rest, '\n');
    std::string header = fmt::format("op,n,c,h,w,k,r,s,{}", lines[0]);
    std::ranges::replace(header, ',', ';');
    EXPECT_EQ(Imported(fmt::format("{}\nconv_fwd;1;2;8;9;4;3;3;{}", header, lines[1])),
              "conv_fwd/f32/n1_c2_h8_w9_k4_r3_s3_pad1x0_stride2x3_dil1_g1 x1\n");
  }
}

TEST(ProblemFiles, ABadCellIsNamedByLineAndColumn) {
  for (const auto& [table, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"t\n\nm;N;k\n1;1.024;3", "line 4, column 2 (N): '1.024' is ambiguous"},
           {"m\tn\tk\n1\t2\t4,096", "line 2, column 3 (k): '4,096' is ambiguous"},
           {"m,n,k\n1,2,1.05E+06", "line 2, column 3 (k): '1.05E+06' may have been rounded"},
           {"m,n,k\n1,1,024,3", "line 2, column 4: '3' has no heading"},
           {"m,n,k,calls\n4,096,512,6", "line 2, column 2 (n): '096' looks like the end of"},
           {"m,k,n\n# n,m,k\n1,2,3", "line 2 may be a comment or another header"},
           {"n;c;h;w;k;r;s;pad\n1;1;3;3;1;1;1;(1,1,1)", "line 2, column 8 (pad): '(1,1,1)' is not"},
           {"m,n,k\n1,2.5,3", "line 2, column 2 (n): '2.5' is not a whole number"},
           {"m,n,k\n0,2,3", "line 2, column 1 (m): '0' is not a whole number from 1"},
           {"m,n,k\n1,,3", "line 2, column 2 (n): the row has no n"},
           {"m,n,k\n#REF!,2,3", "line 2, column 1 (m): '#REF!' is not"},
           {"m,n,k,M\n1,2,3,4", "line 1, column 4 (M): column 1 gives m already"},
           {"m,n,k,dtype\n1,2,3,fp8", "line 2, column 4 (dtype): 'fp8' is ambiguous"},
           {"m,n,k,bias\n1,2,3,maybe", "line 2, column 4 (bias): 'maybe' is not yes or no"},
           {"m,n,k,pad\n1,2,3,1", "line 2, column 4 (pad): '1' does not go with gemm"},
           {"m,n,k,lda\n1,2,3,2", "line 2: lda is 2, but must be from 3"},
           {"label,shape\nx,1x2", "line 2, column 2 (shape): shape '1x2' is not MxNxK"},
           {"m,n,k\n\"1,2,3\n", "line 2: a quotation mark is never closed"},
           {"m,n,k\n", "the table has a header and no rows"},
           {"m,n\n1,2", "line 1 looks like a table's header, but has no column k"}}) {
    EXPECT_THAT(Imported(table), testing::StartsWith(message));
  }
}

TEST(ProblemFiles, RandomProblemsSurviveATable) {
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    Problem problem = round % 2 == 0
                          ? RandomProblem(random, kAllDTypes[round / 2 % 6], 5000)
                          : RandomConv(random, static_cast<Conv::Pass>(round % 3), DType::kF16);
    problem.input = InputKind::kCancel;
    EXPECT_EQ(Imported(TableOf({{problem, {{{{"a/b", ""}, 3}}, "=\"x\", y"}}})),
              NameOf(problem) + " x3 a/b\n");
  }
}

TEST(ProblemFiles, LinesAreTheSameAcrossBlocks) {
  std::string text;
  for (int i = 0; i < 60000; ++i) text += std::to_string(i) + "\r\n";
  for (const size_t piece : {size_t{7}, text.size()}) {
    std::string_view rest = std::string_view{text}.substr(0, piece == 7 ? 290 + 100 : piece);
    LineReader lines([&](std::span<char> out) {
      const size_t count = rest.copy(out.data(), std::min(piece, out.size()));
      rest.remove_prefix(count);
      return count;
    });
    while (const auto line = lines.Next()) ASSERT_EQ(*line, std::to_string(lines.number() - 1));
    EXPECT_EQ(lines.number(), piece == 7 ? 100 : 60000);
  }
}

TEST(ProblemFiles, DamagedSeedsAreReadOrRefused) {
  std::set<std::filesystem::path> seeds;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(DRIFT_SEEDS)) {
    if (entry.is_regular_file() && entry.path().extension() != ".md") seeds.insert(entry.path());
  }
  ASSERT_GT(seeds.size(), 15);
  std::mt19937 random(3);
  for (const std::filesystem::path& seed : seeds) {
    const bool is_text = seed.extension() == ".log" || seed.extension() == ".csv";
    const auto holds = is_text ? ProblemsSurviveATable : TensorFitsItsFile;
    const std::string bytes = SeedFile(seed);
    ASSERT_TRUE(holds(bytes)) << seed;
    int refused = 0;
    for (int round = 0; round < 150; ++round) {
      std::string damaged = bytes;
      for (int change = 0; change <= round % 4; ++change) {
        damaged[random() % damaged.size()] =
            round % 2 == 0 ? static_cast<char>(random()) : "0159(),:'-\"\n"[random() % 12];
      }
      if (round % 7 == 0) damaged.resize(random() % damaged.size());
      refused += holds(damaged) ? 0 : 1;
    }
    EXPECT_TRUE(is_text || refused > 20) << seed;
  }
}

TEST(TensorFiles, EverySeedHoldsTheSameNumbers) {
  for (const char* name :
       {"npy/f16_fortran.npy", "npy/bf16.npy", "npy/e4m3.npy", "npy/e5m2.npy", "npz/stored.npz:w",
        "npz/compressed.npz:w", "npz/zip64.npz:w.npy", "safetensors/bf16.safetensors:w",
        "safetensors/e4m3.safetensors:w", "safetensors/i32.safetensors:w"}) {
    Tensor tensor(drift::Contains(name, "npy/e4m3") ? DType::kE4m3 : DType::kBf16,
                  Layout::RowMajor({3, 2}));
    EXPECT_EQ(TensorFile(std::string(DRIFT_SEEDS "/") + name, true).ReadInto(tensor), 0);
    std::vector<double> values(6);
    tensor.Read(0, values);
    EXPECT_THAT(values, testing::ElementsAre(-3, 0, -2, 1, -1, 2)) << name;
  }
}

// The published sizes: 25.6 million parameters of which 53 thousand are not weights of these
// layers, 85 million in BERT's encoder, and 8.03 billion of which 525 million are the embedding.
TEST(NamedSuites, TheirWeightsAddUpToTheModels) {
  const auto weights = [](const char* name, int64_t m) {
    double total = 0;
    for (const auto& [problem, usage] : ProblemsOf(*FindSuiteTable(name), false)) {
      const Gemm* gemm = std::get_if<Gemm>(&problem.op);
      if (gemm != nullptr ? gemm->m != m : OperationOf(problem).name() != "conv_fwd") continue;
      total += OperationOf(problem).Operands(problem)[1].layout.Extent() *
               static_cast<double>(usage.Total());
    }
    return total;
  };
  EXPECT_EQ(weights("resnet50", 8), 25557032 - 53120 - 1000);
  EXPECT_EQ(weights("bert", 1024), 12 * 12 * 768 * 768);
  EXPECT_EQ(weights("llama3-8b", 1), 8030261248 - 525336576 - int64_t{65} * 4096);
}

TEST(InUse, ALessPreciseKernelWithTheLoggedNumberIsNotTheOneInUse) {
  const auto included = [](const std::string& logged, const std::string& spelled) {
    Listing listing;
    IncludeLoggedVariant(logged, listing, [&](const std::string& name) {
      if (name == spelled) return Listing{{{spelled, {}, {}}}, {}, {}};
      return Listing{{}, {{name, "that configuration is spelled " + spelled}}, {}};
    });
    return listing.variants.size();
  };
  EXPECT_EQ(included("algo:1/tf32", "algo:1"), 1);
  EXPECT_EQ(included("algo:1", "algo:1/tf32"), 0);
  EXPECT_FALSE(IsLoggedVariant("default/ws:4MiB", "default"));
  EXPECT_TRUE(IsLoggedVariant("jit:avx2/reorder/threads:2", "jit:avx2"));
}

}  // namespace
}  // namespace drift
