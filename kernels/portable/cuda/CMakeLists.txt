# The GPU part of the installable library. It needs neither the CPU part nor, to be used, nvcc.
add_library(drift_portable_cuda STATIC job.cc portable_cuda.cc portable_ordered.cc portable_rows.cc)
drift_add_kernels(drift_portable_cuda
  attention.cu convolution.cu gemm.cu merge.cu portable_scatter.cu rows.cu)
target_include_directories(drift_portable_cuda
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/../include>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(drift_portable_cuda PUBLIC CUDA::cudart)
target_compile_features(drift_portable_cuda INTERFACE cxx_std_17)
set_target_properties(drift_portable_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON
  EXPORT_NAME portable_cuda)
add_library(drift::portable_cuda ALIAS drift_portable_cuda)

# A package of its own, so that users of the CPU part need no CUDA.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/drift_portable_cuda)
set(config ${CMAKE_CURRENT_BINARY_DIR}/drift_portable_cuda-config)
configure_file(drift_portable_cuda-config.cmake.in ${config}.cmake @ONLY)
write_basic_package_version_file(${config}-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS drift_portable_cuda EXPORT drift_portable_cuda COMPONENT portable_cuda
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT drift_portable_cuda NAMESPACE drift:: FILE drift_portable_cuda-targets.cmake
  DESTINATION ${package_folder} COMPONENT portable_cuda)
install(FILES ../include/drift/portable.h ../include/drift/portable_cuda.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/drift COMPONENT portable_cuda)
install(FILES ${config}.cmake ${config}-version.cmake
  DESTINATION ${package_folder} COMPONENT portable_cuda)

# What `drift portable` loads for CUDA tensors, linked as ../c is. Its formulas use plain operators.
add_library(drift_portable_c_cuda MODULE c_interface.cc)
list(APPEND drift_nvcc_flags -fmad=false -prec-div=true -prec-sqrt=true)
drift_add_kernels(drift_portable_c_cuda pointwise.cu)
target_include_directories(drift_portable_c_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(drift_portable_c_cuda PRIVATE drift_portable_cuda)
target_link_options(drift_portable_c_cuda PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
set_target_properties(drift_portable_c_cuda PROPERTIES
  OUTPUT_NAME drift_portable_c_cuda${CUDAToolkit_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS drift_portable_c_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR}/drift_bench)
