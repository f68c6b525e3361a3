#pragma once

namespace drift {

// What --help prints. --help=all describes every flag.
inline constexpr const char* kHelp =
    R"(Examples:
  drift_bench --benchmark_filter=gemm --benchmark_out=a.json   The main job, saved for `drift`
  drift_bench --shape=64x512x4096 --dtype=f32,bf16 --quick     One matrix product, M x N x K
  drift_bench --op=rms_norm --shape=8x4096 --vary=batch        Do a row's bits depend on the batch?
  drift_bench --a=x.npy --b=w.npy --observed=y.npy             Is my output's error rounding, or a bug?
  drift_bench --doctor                                         Which CUDA is in use, and will it work?

drift_bench runs every way that this machine has to compute an operation, and reports each one's
speed, its error against an fp64 reference, and whether its bits repeat. Lists are comma-separated.

What to compute (without these, a built-in suite runs):
  --op=LIST                 gemm (the default), conv, sum, softmax, norm, attention, scatter_add, train
  --shape=LIST              MxNxK, n8_c64_h56_w56_k64_r3_s3_pad1, ROWSxWIDTH, h8_sq1_sk512_d64
  --dtype=LIST              f64, f32 (the default), f16, bf16, e4m3, e5m2
  --input=LIST              uniform (the default), normal, wide and others
  --tensor=NAME=FILE        An input from FILE.npy, FILE.npz:NAME or FILE.safetensors:NAME
  --suite=NAME              A model's layers, or the fingerprint; --suite=list names them
  --problems=FILE           The calls in a library's log, or in a table from `drift capture`

What to ask:
  --vary[=AXES]             Do the bits change with batch (the rows, or M), threads, decode and others?
  --observed=FILE           Judge your own output
  --explain                 Find the order in which each variant adds
  --selftest                Check every back end on this machine

What to run:
  --benchmark_filter=REGEX  Only the rows whose names match
  --backend=LIST            Only these libraries; `model` is GPUs' arithmetic on the CPU
  --python=FILE             The interpreter whose PyTorch, JAX and NumPy to measure
  --kernel=FILE.py:NAME     Your own function, or a LIBRARY.so, as a row
  --device=N|cpu            Which GPU, or none
  --threads=LIST            CPU thread counts; default: 1 and all
  --quick                   The shortest useful timing; the checks stay

What to print:
  --benchmark_out=FILE      Write the result file
  --verbose                 Also what was found, left out and noted
  --all_rows                Do not fold long tables
  --help=all                Every flag

Exit status: 0 fine; 1 a wrong or failed variant; 2 a bad flag, file or write; 3 cannot tell.
)";

}  // namespace drift
