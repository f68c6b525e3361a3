# With DRIFT_PROGRAM_FROM, a build compiles only what depends on the CUDA stack. The program and the
# unit tests are copied, not linked to, since they open the plug-ins that lie beside their own file.
foreach(target drift_eigen_sse2 drift_eigen_avx2 drift_eigen_avx512 drift_reference drift_kernels
               drift_harness drift_bench unit_tests speed_targets portable_speed check_captures
               drift_portable drift_portable_sse2 drift_portable_avx2 drift_portable_avx512
               drift_portable_c drift_pointwise_sse2 drift_pointwise_avx2 drift_pointwise_avx512)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endforeach()
add_custom_target(drift_reused_program ALL
  COMMAND ${CMAKE_COMMAND} -E copy_if_different
    ${DRIFT_PROGRAM_FROM}/drift_bench ${DRIFT_PROGRAM_FROM}/unit_tests
    ${DRIFT_PROGRAM_FROM}/libdrift_portable_c.so ${PROJECT_BINARY_DIR}
  VERBATIM)
