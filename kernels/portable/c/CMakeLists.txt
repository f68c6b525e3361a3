# What `drift portable` loads. It takes OpenMP from the process, so it shares PyTorch's threads.
add_library(drift_portable_c MODULE interface.cc ../pointwise/pointwise.cc)
drift_portable_options(drift_portable_c)
target_link_libraries(drift_portable_c PRIVATE drift_portable OpenMP::OpenMP_CXX)
# PyTorch may have loaded an older libstdc++ than ours.
target_link_options(drift_portable_c PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
set_target_properties(drift_portable_c PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} CXX_VISIBILITY_PRESET hidden)
install(TARGETS drift_portable_c DESTINATION ${CMAKE_INSTALL_LIBDIR}/drift_bench)

foreach(isa sse2 avx2 avx512)
  drift_portable_vectors(drift_pointwise_${isa} ${isa} ../pointwise/loops.cc)
  # Vectors of f64 are twice as wide as a register, but never cross a call.
  target_compile_options(drift_pointwise_${isa} PRIVATE -Wno-psabi -fvisibility=hidden)
  target_sources(drift_portable_c PRIVATE $<TARGET_OBJECTS:drift_pointwise_${isa}>)
endforeach()
