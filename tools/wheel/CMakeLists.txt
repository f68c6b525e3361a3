# What scikit-build-core packs into a wheel: an installed drift_bench, as drift/native/. The project
# itself cannot be its source folder, since the compiler and CUDA may have to be fetched first, and
# the plug-ins for several CUDA versions come from several builds.
cmake_minimum_required(VERSION 3.22)
project(drift_bench_wheel NONE)

set(DRIFT_TREE "" CACHE PATH "An installed drift_bench to pack, instead of building one")
if(NOT DRIFT_TREE)
  set(DRIFT_TREE ${PROJECT_BINARY_DIR}/tree)
  add_custom_target(build_tree ALL USES_TERMINAL VERBATIM
    COMMAND ${PROJECT_SOURCE_DIR}/build-tree ${PROJECT_BINARY_DIR}/build ${DRIFT_TREE})
endif()

# The wheel has the Python package and its command in their usual places.
install(DIRECTORY ${DRIFT_TREE}/ DESTINATION drift/native USE_SOURCE_PERMISSIONS
  REGEX "/(bin/drift|share/drift_bench)$" EXCLUDE)
