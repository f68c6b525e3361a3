add_subdirectory(portable)

add_library(drift_kernels STATIC
  backend_list.cc
  channel.cc
  child_process.cc
  cpu/blas_gemm.cc
  cpu/host_device.cc
  cpu/row_runner.cc
  cuda/advice.cc
  cuda/library_search.cc
  cuda/nvml.cc
  cuda/plugin_loader.cc
  cuda/presence.cc
  eigen/eigen_backend.cc
  model/cards.cc
  model/gemm.cc
  model/model_backend.cc
  model/recipe.cc
  model/schedule.cc
  model/slab.cc
  model/unit.cc
  portable/portable_backend.cc
  python/interpreters.cc
  python/python_backend.cc
  python/shared_memory.cc
  reference/reference_backend.cc
  replay/evaluate.cc
  replay/learn/describe.cc
  replay/learn/fresh_inputs.cc
  replay/learn/guess.cc
  replay/learn/tree_learner.cc
  replay/order.cc
  replay/recipe.cc
  replay/replay_backend.cc
  replay/runs.cc
  splitk/cpu_gemm.cc
  splitk/cpu_scatter.cc
  splitk/cpu_sum.cc
  splitk/splitk_backend.cc
  textbook/attention.cc
  textbook/norm.cc
  textbook/softmax.cc
  textbook/textbook_backend.cc
  training/rule.cc
  training/variants.cc
  user/library_kernel.cc
  user/python_kernel.cc
  user/user_backend.cc)
target_link_libraries(drift_kernels PUBLIC drift_reference drift_portable nlohmann_json::nlohmann_json
  PRIVATE hwy::hwy ${CMAKE_DL_LIBS})
file(RELATIVE_PATH installed_plugin_dir
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/drift_bench)
target_compile_definitions(drift_kernels PRIVATE
  DRIFT_HAVE_ONEDNN=$<BOOL:${OneDNN_FOUND}>
  DRIFT_HAVE_OPENBLAS=$<BOOL:${OpenBLAS_FOUND}>
  DRIFT_INSTALLED_PLUGIN_DIR="${installed_plugin_dir}")
set(DRIFT_PACKAGE_DIR ${PROJECT_SOURCE_DIR}/tools CACHE STRING
  "Where the drift package is unless it is installed. A wheel gives it from the program's folder")
set_source_files_properties(python/interpreters.cc PROPERTIES
  COMPILE_DEFINITIONS DRIFT_PACKAGE_DIR="${DRIFT_PACKAGE_DIR}")
# On its own, so that gaining a GPU compiles no other file of the program again.
set_source_files_properties(cuda/plugin_loader.cc PROPERTIES
  COMPILE_DEFINITIONS DRIFT_HAVE_CUDA=$<BOOL:${DRIFT_HAVE_CUDA}>)

configure_file(user/include/drift/kernel.h ${PROJECT_BINARY_DIR}/include/drift/kernel.h COPYONLY)
install(FILES user/include/drift/kernel.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/drift)

foreach(isa sse2 avx2 avx512)
  target_sources(drift_eigen_${isa} PRIVATE eigen/eigen_rows_build.cc)
endforeach()

if(OpenBLAS_FOUND)
  target_sources(drift_kernels PRIVATE openblas/openblas_backend.cc)
  target_link_libraries(drift_kernels PRIVATE drift_openblas)
endif()

if(OneDNN_FOUND)
  target_sources(drift_kernels PRIVATE onednn/onednn_backend.cc onednn/onednn_conv.cc
    onednn/onednn_matmul.cc onednn/onednn_rows.cc)
  target_link_libraries(drift_kernels PRIVATE OneDNN::dnnl)
endif()

if(DRIFT_HAVE_KERNELS)
  add_subdirectory(portable/cuda)
endif()

if(DRIFT_HAVE_CUDA)
  add_subdirectory(cuda)
endif()

if(CuDNN_FOUND)
  add_subdirectory(cudnn)
endif()
