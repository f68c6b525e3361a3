# The GPU stand-in: see README.md here. Needs CUDAToolkit and GTest to have been found.

cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH tests_directory)
cmake_path(GET tests_directory PARENT_PATH repository_root)

add_library(drift_stand_in_core OBJECT
  core/api_call.cc
  core/gpu_model.cc
  core/report.cc
  core/settings.cc)
target_include_directories(drift_stand_in_core PUBLIC "${repository_root}")
target_link_libraries(drift_stand_in_core PUBLIC ${CMAKE_DL_LIBS})
target_compile_features(drift_stand_in_core PUBLIC cxx_std_20)
target_compile_options(drift_stand_in_core PUBLIC -ffp-contract=off -fno-semantic-interposition)
set_target_properties(drift_stand_in_core PROPERTIES
  CXX_VISIBILITY_PRESET default
  POSITION_INDEPENDENT_CODE ON)

function(drift_stand_in_set_up_library target exports)
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/${exports}")
  target_link_libraries(${target} PRIVATE drift_stand_in_core)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}")
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET default
    LINK_DEPENDS "${exports}"
    # The launcher puts this folder on the library path, so nothing else goes in it. The
    # generator expression stops multi-configuration generators from adding sub-folders.
    LIBRARY_OUTPUT_DIRECTORY "$<1:${CMAKE_CURRENT_BINARY_DIR}/lib>")
endfunction()

add_library(drift_stand_in_nvml SHARED nvml/nvml_api.cc)
drift_stand_in_set_up_library(drift_stand_in_nvml nvml/exports.map)
target_include_directories(drift_stand_in_nvml SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
# Only the versioned name, which is the one that a driver is sure to install.
set_target_properties(drift_stand_in_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1)
# Its counts of calls must outlast a dlclose.
target_link_options(drift_stand_in_nvml PRIVATE "LINKER:-z,nodelete")

add_library(drift_stand_in SHARED
  arithmetic/format.cc
  arithmetic/gemm.cc
  arithmetic/panel.cc
  arithmetic/tile.cc
  cublas/choose_recipe.cc
  cublas/compute_type.cc
  cublas/environment.cc
  cublas/gemm_api.cc
  cublas/gemm_work.cc
  cublas/handle.cc
  cublas_lt/algo_api.cc
  cublas_lt/attribute_api.cc
  cublas_lt/catalogue.cc
  cublas_lt/config.cc
  cublas_lt/descriptors.cc
  cublas_lt/handle.cc
  cublas_lt/heuristic.cc
  cublas_lt/matmul_api.cc
  cublas_lt/plan.cc
  cublas_lt/request.cc
  cublas_lt/types.cc
  ptx/builder.cc
  ptx/control_instructions.cc
  ptx/conversion_instructions.cc
  ptx/decode.cc
  ptx/float_instructions.cc
  ptx/integer_instructions.cc
  ptx/launch.cc
  ptx/library.cc
  ptx/memory_instructions.cc
  ptx/move_instructions.cc
  ptx/source.cc
  ptx/spaces.cc
  ptx/statement.cc
  ptx/warp.cc
  runtime/device.cc
  runtime/device_api.cc
  runtime/event_api.cc
  runtime/launch_api.cc
  runtime/memory.cc
  runtime/memory_api.cc
  runtime/planted_fault.cc
  runtime/scheduler.cc
  runtime/stream_api.cc)
drift_stand_in_set_up_library(drift_stand_in exports.map)
# Headers only: the library loads into every child process and must not bring NVIDIA's with it.
target_include_directories(drift_stand_in SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
add_dependencies(drift_stand_in drift_stand_in_nvml)
if(CuDNN_FOUND)
  target_sources(drift_stand_in PRIVATE
    arithmetic/convolution.cc
    arithmetic/dataflow.cc
    arithmetic/rows.cc
    arithmetic/transforms.cc
    cudnn/attention.cc
    cudnn/backend_api.cc
    cudnn/call.cc
    cudnn/descriptor.cc
    cudnn/engines.cc
    cudnn/fusion.cc
    cudnn/kernel.cc
    cudnn/legacy_api.cc
    cudnn/norm.cc
    cudnn/row_work.cc
    cudnn/softmax_api.cc)
  target_include_directories(drift_stand_in SYSTEM BEFORE PRIVATE "${CuDNN_INCLUDE_DIR}")
endif()

# The arithmetic is optimised in every build type. Its inner loops also go without sanitizers,
# which prevent vectorising. Ignoring floating-point traps changes no value.
set_source_files_properties(arithmetic/convolution.cc arithmetic/format.cc arithmetic/gemm.cc
  arithmetic/transforms.cc PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(arithmetic/panel.cc arithmetic/tile.cc PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-trapping-math;-fno-sanitize=all")

# So do the interpreter's inner loops, which check every address themselves.
set_source_files_properties(ptx/conversion_instructions.cc ptx/float_instructions.cc
  ptx/integer_instructions.cc ptx/launch.cc ptx/memory_instructions.cc ptx/move_instructions.cc
  ptx/spaces.cc ptx/warp.cc PROPERTIES
  COMPILE_OPTIONS "-O2;-ftree-vectorize;-fno-trapping-math;-fno-sanitize=all")

set(sanitizer_runtime "")
if(DRIFT_SANITIZE)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libasan.so
    OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  if(NOT IS_ABSOLUTE "${sanitizer_runtime}")
    message(FATAL_ERROR "DRIFT_SANITIZE needs libasan.so, which ${CMAKE_CXX_COMPILER} lacks")
  endif()
  file(REAL_PATH "${sanitizer_runtime}" sanitizer_runtime)
  target_sources(drift_stand_in PRIVATE core/leak_sanitizer.cc)
  target_link_options(drift_stand_in PRIVATE -fsanitize=address)
else()
  # A preloaded libstdc++.so would displace the newer one that, say, a conda Python needs.
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-libstdc++ DRIFT_HAS_STATIC_LIBSTDCXX)
  if(DRIFT_HAS_STATIC_LIBSTDCXX)
    target_link_options(drift_stand_in PRIVATE -static-libstdc++ -static-libgcc)
  endif()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS core/gpu_model.cc)
file(STRINGS core/gpu_model.cc gpus REGEX "^ +{\"")
list(TRANSFORM gpus REPLACE "^ +{\"([a-z0-9]+)\".*" "\\1")
list(JOIN gpus " " gpu_names)
set(launcher "${CMAKE_BINARY_DIR}/on-stand-in")
configure_file(on-stand-in.in on-stand-in.configured @ONLY)
file(GENERATE OUTPUT "${launcher}" INPUT "${CMAKE_CURRENT_BINARY_DIR}/on-stand-in.configured"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                   WORLD_EXECUTE)

function(drift_stand_in_check_plugin_imports)
  foreach(plugin IN ITEMS cuda cudnn)
    if(TARGET drift_${plugin}_plugin)
      add_test(NAME stand_in.${plugin}_plugin_imports
        COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_imports.sh"
                "$<TARGET_FILE:drift_${plugin}_plugin>" "$<TARGET_FILE:drift_stand_in>")
    endif()
  endforeach()
  if(TARGET portable_cuda_test)
    add_test(NAME stand_in.frozen
      COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_exports.sh"
              "$<TARGET_FILE_DIR:drift_stand_in>" "$<TARGET_FILE:drift_cuda_plugin>"
              "$<TARGET_FILE:portable_cuda_test>"
              "$<$<TARGET_EXISTS:drift_cudnn_plugin>:$<TARGET_FILE:drift_cudnn_plugin>>"
      COMMAND_EXPAND_LISTS)
  endif()
endfunction()
# Deferred, so that the plug-ins may be defined before or after this folder.
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL drift_stand_in_check_plugin_imports)

add_subdirectory(selftest)
