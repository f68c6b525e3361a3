# Like the CUDA plug-in, it uses the headers of reference/ and of that plug-in but not their code.
add_library(drift_cudnn_plugin MODULE
  cudnn_calls.cc
  frontend/runner.cc
  frontend/search.cc
  graph/candidates.cc
  graph/descriptor.cc
  graph/engine.cc
  graph/execution.cc
  graph/graph_conv.cc
  graph/graph_search.cc
  graph/knob_space.cc
  graph/operation_graph.cc
  legacy/legacy_calls.cc
  legacy/legacy_conv.cc
  legacy/legacy_softmax.cc
  legacy/legacy_variants.cc
  numerics.cc
  plugin.cc
  frontend/frontend.cc)  # Last, so that the linker takes the optimised copies of templates.
target_link_libraries(drift_cudnn_plugin PRIVATE drift_options fmt::fmt CUDA::toolkit CuDNN::cudnn
  ${CMAKE_DL_LIBS})
# cudnn-frontend is slow to compile, and nothing of it is timed.
set_source_files_properties(frontend/frontend.cc PROPERTIES COMPILE_OPTIONS -O0)
if(CuDNNFrontend_FOUND)
  target_include_directories(drift_cudnn_plugin SYSTEM PRIVATE ${CuDNNFrontend_INCLUDE_DIR})
  set_source_files_properties(frontend/frontend.cc PROPERTIES COMPILE_DEFINITIONS DRIFT_HAVE_CUDNN_FRONTEND)
endif()
if(DRIFT_SANITIZE)
  # The check would need CudaDevice's type information, which the CUDA plug-in keeps to itself.
  target_compile_options(drift_cudnn_plugin PRIVATE -fno-sanitize=vptr)
else()
  target_link_options(drift_cudnn_plugin PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(drift_cudnn_plugin PROPERTIES
  OUTPUT_NAME drift_cuda${CUDAToolkit_VERSION_MAJOR}_cudnn${CuDNN_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS drift_cudnn_plugin DESTINATION ${CMAKE_INSTALL_LIBDIR}/drift_bench)
