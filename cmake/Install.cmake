# Lets the installed program and plug-ins find the libraries that they were built with. CMake's own
# INSTALL_RPATH_USE_LINK_PATH leaves out folders inside the source tree, such as .deps/.
function(drift_install_with_library_folders target)
  if(NOT TARGET ${target})
    return()
  endif()
  foreach(library IN LISTS ARGN)
    if(TARGET ${library})
      set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $<TARGET_FILE_DIR:${library}>)
    endif()
  endforeach()
  # Otherwise CMake pads the path with an empty entry, which means the working directory.
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  # RUNPATH rather than RPATH, which LD_LIBRARY_PATH could not override.
  target_link_options(${target} PRIVATE LINKER:--enable-new-dtags)
endfunction()

drift_install_with_library_folders(drift_bench)
drift_install_with_library_folders(drift_cuda_plugin CUDA::cudart CUDA::cublas)
drift_install_with_library_folders(drift_cudnn_plugin CuDNN::cudnn)

install(PROGRAMS tools/survey TYPE BIN)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples suites TYPE DOC)
install(FILES results/README.md results/schema.json DESTINATION ${CMAKE_INSTALL_DOCDIR}/results)
# The notes that the manual links to.
foreach(folder kernels kernels/portable kernels/replay reference/error reference/ops/attention reference/ops/train
    tests/stand_in)
  install(FILES ${folder}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/${folder})
endforeach()
