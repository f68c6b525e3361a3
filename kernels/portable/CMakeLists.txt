# The installable library. It uses nothing else of drift_bench, and Highway's headers only to build.
add_library(drift_portable STATIC
  cpu/attention.cc
  cpu/convolution.cc
  cpu/convolution_plan.cc
  cpu/gemm.cc
  cpu/portable.cc
  cpu/rows.cc
  cpu/scatter.cc
  cpu/schedule.cc
  cpu/scratch.cc
  cpu/sight.cc
  cpu/signal.cc
  cpu/worker.cc)
add_library(drift::portable ALIAS drift_portable)
target_include_directories(drift_portable PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(drift_portable INTERFACE cxx_std_17)
target_link_libraries(drift_portable PRIVATE OpenMP::OpenMP_CXX)

# These follow the user's flags, so that none of those can change a bit or the instruction sets.
function(drift_portable_options target)
  target_compile_options(${target} PRIVATE -fno-fast-math -ffp-contract=off -fno-lto -mfpmath=sse ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/kernels/portable/include ${PROJECT_SOURCE_DIR})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()
drift_portable_options(drift_portable)

set(flags_sse2 -DDRIFT_LANES=4)
set(flags_avx2 -DDRIFT_LANES=8 -mavx2 -mfma -mf16c -mbmi -mbmi2)
set(flags_avx512 -DDRIFT_LANES=16 -mavx2 -mfma -mf16c -mbmi -mbmi2
  -mavx512f -mavx512cd -mavx512dq -mavx512vl -mavx512bw)
# Usage: drift_portable_vectors(TARGET ISA SOURCE...)
function(drift_portable_vectors target isa)
  add_library(${target} OBJECT ${ARGN})
  # Optimised in every build type. GCC 12 warns about its own AVX-512 intrinsics.
  drift_portable_options(${target} -O2 -march=x86-64 -mtune=generic -mno-sse3 ${flags_${isa}}
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
  target_compile_definitions(${target} PRIVATE DRIFT_ISA_NAMESPACE=drift_${isa}
    NDEBUG HWY_IS_DEBUG_BUILD=0 HWY_COMPILE_ONLY_STATIC HWY_DISABLE_ATTR HWY_DISABLE_PCLMUL_AES)
  target_link_libraries(${target} PRIVATE hwy::hwy)
endfunction()
foreach(isa sse2 avx2 avx512)
  drift_portable_vectors(drift_portable_${isa} ${isa} cpu/vector/kernels.cc)
  target_sources(drift_portable PRIVATE $<TARGET_OBJECTS:drift_portable_${isa}>)
endforeach()

add_subdirectory(c)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/drift_portable)
write_basic_package_version_file(drift_portable-config-version.cmake COMPATIBILITY SameMajorVersion)
set_target_properties(drift_portable PROPERTIES EXPORT_NAME portable)
install(TARGETS drift_portable EXPORT drift_portable COMPONENT portable)
install(FILES include/drift/portable.h include/drift/portable_order.h include/drift/portable_attention_order.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/drift COMPONENT portable)
install(EXPORT drift_portable NAMESPACE drift:: FILE drift_portable-targets.cmake
  DESTINATION ${package_folder} COMPONENT portable)
install(FILES drift_portable-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/drift_portable-config-version.cmake
  DESTINATION ${package_folder} COMPONENT portable)
