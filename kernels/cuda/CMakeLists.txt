# The plug-ins alone link NVIDIA's libraries. Those are shared, so that the library path picks the
# stack and a preloaded stand-in can replace it. It uses the headers of reference/ but not its code.
add_library(drift_cuda_plugin MODULE
  ../cublas/cublas_backend.cc
  ../cublas/cublas_runner.cc
  ../cublas/cublas_variants.cc
  ../cublaslt/cublaslt_backend.cc
  ../cublaslt/lt_config.cc
  ../cublaslt/lt_families.cc
  ../cublaslt/lt_grid.cc
  ../cublaslt/lt_matmul.cc
  ../cublaslt/lt_search.cc
  ../cublaslt/lt_variant.cc
  cuda_calls.cc
  cuda_device.cc
  nvml.cc
  plugin.cc
  stream_gate.cc)
include(LtEnumNames)
drift_write_lt_enum_names(${CMAKE_CURRENT_BINARY_DIR}/generated/lt_enum_names.inc)
target_include_directories(drift_cuda_plugin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(drift_cuda_plugin PRIVATE
  drift_options fmt::fmt CUDA::cudart CUDA::cublas CUDA::cublasLt ${CMAKE_DL_LIBS})
if(DRIFT_HAVE_KERNELS)
  target_sources(drift_cuda_plugin PRIVATE
    ../portable/cuda/portable_gpu_backend.cc
    ../splitk/cuda/splitk_gpu_backend.cc)
  drift_add_kernels(drift_cuda_plugin
    ../splitk/cuda/atomic_gemm.cu
    ../splitk/cuda/ordered_merge.cu
    ../splitk/cuda/scatter.cu
    ../splitk/cuda/sums.cu)
  target_link_libraries(drift_cuda_plugin PRIVATE drift_portable_cuda)
else()
  target_compile_definitions(drift_cuda_plugin PRIVATE
    DRIFT_KERNELS_MISSING_CAUSE="${DRIFT_KERNELS_MISSING_CAUSE}"
    DRIFT_KERNELS_MISSING_REMEDY="${DRIFT_KERNELS_MISSING_REMEDY}")
endif()
set_target_properties(drift_cuda_plugin PROPERTIES
  OUTPUT_NAME drift_cuda${CUDAToolkit_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS drift_cuda_plugin DESTINATION ${CMAKE_INSTALL_LIBDIR}/drift_bench)
