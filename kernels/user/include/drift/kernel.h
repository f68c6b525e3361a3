/* Makes a function of a shared library a row of drift_bench: --kernel=LIBRARY.so. C99 or C++.
 *
 *   static const char* mine(const drift_call* call) { ...; return NULL; }
 *   DRIFT_KERNEL(mine, "gemm", DRIFT_HOST, NULL);
 */
#ifndef DRIFT_KERNEL_H_
#define DRIFT_KERNEL_H_

/* NOLINTBEGIN: this is C. */
#include <math.h>
#include <stdint.h>
#include <string.h>

typedef struct {
  const char* name;  /* As in the manual: "a", "x", "dy". */
  const char* dtype; /* "f64", "f32", "f16", "bf16", "e4m3", "e5m2", or "i32" for indices. */
  void* data;        /* The first element. Inputs must not be written. */
  int rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements. */
} drift_tensor;

/* A key of the problem's `shape` in the result file. A switch is 0 or 1. */
typedef struct {
  const char* name;
  double number;
  const char* text; /* NULL for a number. */
} drift_parameter;

typedef struct {
  const char* op;
  const drift_tensor* inputs;
  const drift_tensor* outputs; /* With a GEMM's beta, c holds its starting values. */
  const drift_parameter* parameters;
  int input_count, output_count, parameter_count;
  int threads;  /* On the host, how many to use. OpenMP is set to as many. */
  void* stream; /* On a GPU, the cudaStream_t to queue all work on. */
} drift_call;

/* Read scalars such as "alpha" and "epsilon" at every call, since the checks change them. */
static inline double drift_number(const drift_call* call, const char* name) {
  for (int i = 0; i < call->parameter_count; ++i) {
    if (strcmp(call->parameters[i].name, name) == 0) return call->parameters[i].number;
  }
  return (double)NAN;
}

/* Where the tensors lie. */
enum { DRIFT_HOST, DRIFT_CUDA };

typedef struct {
  int version;
  const char* name;
  /* All of it is timed. Returns NULL, DRIFT_DECLINE("why"), or the cause of a failure. */
  const char* (*run)(const drift_call* call);
  const char* op; /* A list, as --op takes it. */
  int memory;
  const char* arithmetic; /* Such as "input=tf32,truncates", or NULL to have it measured. */
} drift_kernel;

#define DRIFT_KERNEL_VERSION 1
#define DRIFT_DECLINE(why) "declined: " why

#ifdef __cplusplus
#define DRIFT_KERNEL_LINKAGE extern "C"
#else
#define DRIFT_KERNEL_LINKAGE
#endif

/* Once in a library. */
#define DRIFT_KERNEL(function, op, memory, arithmetic)        \
  DRIFT_KERNEL_LINKAGE __attribute__((visibility("default"))) \
  const drift_kernel drift_my_kernel = {                      \
      DRIFT_KERNEL_VERSION, #function, function, op, memory, arithmetic}
/* NOLINTEND */

#endif
