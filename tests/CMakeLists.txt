# The label `cpu` marks a test that no CUDA stack can affect. tools/check-stacks runs all the others.

# Beside drift_bench, where the CUDA plug-in is looked for.
set(beside_the_program RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(unit_tests
  unit/answer_test.cc
  unit/attention_test.cc
  unit/checker_test.cc
  unit/conformance_test.cc
  unit/conv_test.cc
  unit/cudnn_support_test.cc
  unit/diagnosis_test.cc
  unit/error_test.cc
  unit/explain_test.cc
  unit/inputs_test.cc
  unit/model_report_test.cc
  unit/model_test.cc
  unit/model_vector_test.cc
  unit/numbers_test.cc
  unit/portable_attention_test.cc
  unit/portable_rows_test.cc
  unit/portable_test.cc
  unit/probes_test.cc
  unit/problem_files_test.cc
  unit/reference_test.cc
  unit/replay_test.cc
  unit/report_test.cc
  unit/row_test.cc
  unit/row_ops_test.cc
  unit/scatter_test.cc
  unit/set_up_test.cc
  unit/sum_test.cc
  unit/tensor_test.cc
  unit/timer_test.cc
  unit/train_test.cc
  unit/transposed_test.cc
  unit/vary_test.cc)
target_link_libraries(unit_tests PRIVATE drift_harness GMP::gmpxx GTest::gmock GTest::gtest_main)
set_source_files_properties(unit/problem_files_test.cc PROPERTIES
  COMPILE_DEFINITIONS DRIFT_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds")
set_source_files_properties(unit/row_test.cc PROPERTIES
  COMPILE_DEFINITIONS DRIFT_RESULTS="${PROJECT_SOURCE_DIR}/results")
target_compile_options(unit_tests PRIVATE -O1)  # Halves the time to build them.
set_target_properties(unit_tests PROPERTIES ${beside_the_program})
add_test(NAME unit COMMAND unit_tests)

add_subdirectory(fuzz)

add_executable(check_captures captures/captures.cc captures/check_captures.cc)
target_link_libraries(check_captures PRIVATE drift_kernels)
target_compile_options(check_captures PRIVATE -O1)
set_target_properties(check_captures PROPERTIES ${beside_the_program})

foreach(isa avx2 avx512)
  add_test(NAME isa_symbols.${isa} COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_isa_symbols.sh ${isa} $<TARGET_OBJECTS:drift_eigen_${isa}>
      $<TARGET_OBJECTS:drift_portable_${isa}> $<TARGET_OBJECTS:drift_pointwise_${isa}>)
endforeach()
add_test(NAME isa_symbols.planted COMMAND_EXPAND_LISTS
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_isa_symbols.sh avx2
    $<TARGET_OBJECTS:drift_eigen_avx2> $<TARGET_OBJECTS:drift_eigen_sse2>)
set_tests_properties(isa_symbols.planted PROPERTIES PASS_REGULAR_EXPRESSION "could be shared")
set_tests_properties(unit isa_symbols.avx2 isa_symbols.avx512 isa_symbols.planted
  PROPERTIES LABELS cpu)

if(DRIFT_HAVE_CUDA)
  add_subdirectory(stand_in)
  set(gpu_backends gpu_*-)
  if(NOT TARGET drift_cudnn_plugin)
    string(APPEND gpu_backends *gpu_cudnn:)
  endif()
  foreach(gpu gtx1080ti v100 a100 h100 b200)
    # Our kernels are the same PTX on every GPU, so the first is enough.
    if(NOT DRIFT_HAVE_KERNELS OR gpu STREQUAL v100)
      string(APPEND gpu_backends *gpu_portable:*gpu_splitk:)
    endif()
    add_test(NAME conformance.${gpu} COMMAND ${PROJECT_BINARY_DIR}/on-stand-in ${gpu}
      $<TARGET_FILE:unit_tests> --gtest_filter=*Conformance*/${gpu_backends})
    set_tests_properties(conformance.${gpu} PROPERTIES FAIL_REGULAR_EXPRESSION "SKIPPED|stand-in: |0 tests")
  endforeach()
endif()

if(DRIFT_HAVE_KERNELS)
  add_executable(portable_cuda_test unit/portable_cuda_c_test.cc unit/portable_cuda_rows_test.cc unit/portable_cuda_test.cc)
  target_link_libraries(portable_cuda_test PRIVATE drift_options drift_portable_cuda GTest::gmock GTest::gtest_main)
  target_compile_options(portable_cuda_test PRIVATE -O1)
  add_dependencies(portable_cuda_test drift_portable_c_cuda)
  if(NOT DRIFT_PROGRAM_FROM)
    add_dependencies(portable_cuda_test drift_portable_c)
  endif()
  target_compile_definitions(portable_cuda_test PRIVATE
    DRIFT_CPU_LIBRARY="${PROJECT_BINARY_DIR}/libdrift_portable_c.so"
    DRIFT_GPU_LIBRARY="$<TARGET_FILE:drift_portable_c_cuda>")
  add_test(NAME portable_cuda COMMAND ${PROJECT_BINARY_DIR}/on-stand-in v100 $<TARGET_FILE:portable_cuda_test>)
  set_tests_properties(portable_cuda PROPERTIES FAIL_REGULAR_EXPRESSION "stand-in: ")
endif()

# The program as users run it. The first Python that has the test packages is taken.
find_program(python_on_path python3 NO_CACHE)
foreach(python ${DRIFT_TEST_PYTHON} ${python_on_path} /usr/bin/python3)
  execute_process(COMMAND ${python} -c "import jsonschema, numpy, pytest"
    RESULT_VARIABLE lacks_packages OUTPUT_QUIET ERROR_QUIET)
  set(test_python ${python})
  if(NOT lacks_packages)
    break()
  endif()
endforeach()
if(lacks_packages)
  message(STATUS "No Python has pytest, numpy and jsonschema: the program.* tests will fail")
endif()
file(GLOB program_tests CONFIGURE_DEPENDS program/test_*.py)
foreach(file ${program_tests})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "program.\\1" name ${file})
  add_test(NAME ${name} COMMAND ${test_python} -B -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "DRIFT_BUILD_DIR=${PROJECT_BINARY_DIR};DRIFT_SANITIZE=${DRIFT_SANITIZE};DRIFT_OTHER_TORCH=${DRIFT_OTHER_TORCH}")
  file(STRINGS ${file} mentions_gpu REGEX "gpu|stand.in|cuda|cublas|cudnn" LIMIT_COUNT 1)
  if(NOT mentions_gpu OR name STREQUAL program.frameworks)  # The stand-in cannot host one.
    set_tests_properties(${name} PROPERTIES LABELS cpu)
  endif()
endforeach()

add_test(NAME scripts COMMAND ${test_python} -B -m pytest -q -p no:cacheprovider
  ${CMAKE_CURRENT_SOURCE_DIR}/scripts)
set_tests_properties(scripts PROPERTIES LABELS cpu ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")

add_executable(portable_speed speed/portable_speed.cc)
target_link_libraries(portable_speed PRIVATE drift_kernels)
set_target_properties(portable_speed PROPERTIES ${beside_the_program})

if(OpenBLAS_FOUND)
  add_executable(speed_targets speed/speed_targets.cc)
  target_link_libraries(speed_targets PRIVATE drift_harness drift_openblas)
  add_executable(model_speed EXCLUDE_FROM_ALL speed/model_speed.cc)
  target_link_libraries(model_speed PRIVATE drift_kernels drift_openblas)
  set_target_properties(speed_targets model_speed PROPERTIES ${beside_the_program})
endif()
