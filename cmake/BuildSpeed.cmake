# Shortens the build: joined sources, precompiled headers, and less optimisation of code that is
# never timed. Included once every target exists.

# Usage: drift_speed_up(TARGET [LEVEL -O1 [EXCEPT REGEX]] [HEADERS HEADER...] [JOIN REGEX...])
# LEVEL replaces a release build's optimisation level, except in the sources that match REGEX.
# The sources that match one JOIN pattern, and no earlier one, are compiled as one file: most of a
# file's time goes on templates that its neighbours need too. Their private names must differ.
function(drift_speed_up target)
  if(NOT TARGET ${target})
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LEVEL;EXCEPT" "HEADERS;JOIN")
  if(arg_HEADERS)
    target_precompile_headers(${target} PRIVATE <algorithm> <array> <chrono> <cmath> <functional>
      <map> <memory> <optional> <set> <span> <sstream> <string> <variant> <vector> ${arg_HEADERS})
  endif()
  if(arg_LEVEL)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${arg_LEVEL}>)
  endif()
  if(arg_JOIN AND DRIFT_JOIN_SOURCES)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    # GCC takes an included source for a header, where a private type would be a fault.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()

  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder} OUTPUT_VARIABLE path)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${folder} OUTPUT_VARIABLE name)
    set(file SOURCE ${path} TARGET_DIRECTORY ${target})
    if(arg_EXCEPT AND name MATCHES "${arg_EXCEPT}")
      set_property(${file} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
    endif()
    # A precompiled header brings the options that it was built with.
    get_property(own_options ${file} PROPERTY COMPILE_OPTIONS)
    if(own_options)
      set_property(${file} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    endif()
    foreach(pattern IN LISTS arg_JOIN)
      if(name MATCHES "^(${pattern})")
        string(MAKE_C_IDENTIFIER "${pattern}" group)
        set_property(${file} PROPERTY UNITY_GROUP ${group})
        break()
      endif()
    endforeach()
  endforeach()
endfunction()

# Highway includes these again for each instruction set.
set_property(SOURCE reference/error/error_pass.cc reference/numbers/convert.cc
  reference/numbers/double_double.cc kernels/model/slab.cc
  DIRECTORY reference kernels PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

foreach(isa sse2 avx2 avx512)
  drift_speed_up(drift_eigen_${isa} JOIN ops)
endforeach()

set(product_headers <filesystem> <fmt/format.h>)
drift_speed_up(drift_reference HEADERS ${product_headers}
  JOIN ops/conv|ops/train ops/gemm|ops/softmax ops error cpu|inputs|tensor|file_types|operation)
drift_speed_up(drift_kernels HEADERS ${product_headers}
  JOIN backend_list|cpu|eigen|openblas|portable|reference|training cuda|model replay/learn
    replay/evaluate|replay/order|replay/re onednn|splitk|textbook/norm|textbook/textbook)
drift_speed_up(drift_cuda_plugin HEADERS ${product_headers}
  JOIN ../cublas/ ../cublaslt ../portable|../splitk|cuda|plugin|stream)
drift_speed_up(drift_cudnn_plugin HEADERS ${product_headers}
  JOIN graph cudnn|legacy|frontend/runner|frontend/search|numerics|plugin)
drift_speed_up(drift_harness LEVEL -O1 EXCEPT "^measure/sampler"
  HEADERS ${product_headers} <nlohmann/json.hpp>
  JOIN base|row cli|doctor|plan import measure|process report studies/explain studies/vary studies)

drift_speed_up(unit_tests HEADERS ${product_headers} <gmock/gmock.h> <nlohmann/json.hpp> <random>)
drift_speed_up(drift_stand_in LEVEL -O1 EXCEPT "^arithmetic/" HEADERS <mutex> <thread>)
drift_speed_up(drift_stand_in_selftest LEVEL -O0 HEADERS <gtest/gtest.h> <random>)
