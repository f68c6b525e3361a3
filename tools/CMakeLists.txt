# The `drift` command is a launcher for the package in drift/. The two libraries that it needs are
# pure Python and are copied beside it, so it runs in any Python, with no network.

# Sets `result` to the first interpreter that can run `code`, or else to python3.
function(drift_find_python result code)
  find_program(on_path python3 NO_CACHE)
  foreach(python ${DRIFT_TEST_PYTHON} ${on_path} /usr/bin/python3 python3)
    set(${result} ${python} PARENT_SCOPE)
    execute_process(COMMAND ${python} -c "${code}" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(NOT failed)
      return()
    endif()
  endforeach()
endfunction()

set(installed ${CMAKE_INSTALL_DATADIR}/drift_bench)
set(libraries ${CMAKE_CURRENT_BINARY_DIR}/libraries)
file(MAKE_DIRECTORY ${libraries})
foreach(library fastjsonschema tomli)
  drift_find_python(python "import ${library}")
  execute_process(COMMAND ${python} -c "import ${library} as l; print(l.__path__[0], end='')"
    OUTPUT_VARIABLE folder ERROR_QUIET)
  if(folder)
    file(COPY ${folder} DESTINATION ${libraries} FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
  else()
    message(WARNING "No Python has ${library}, which drift needs: pip install ${library}")
  endif()
endforeach()

drift_find_python(interpreter "import matplotlib")
set(package_parent ${CMAKE_CURRENT_SOURCE_DIR})
configure_file(launcher.in ${PROJECT_BINARY_DIR}/drift @ONLY)
install(DIRECTORY drift ${libraries}/ DESTINATION ${installed} PATTERN __pycache__ EXCLUDE
  PATTERN schema.json EXCLUDE)  # A link.
install(FILES ../results/schema.json DESTINATION ${installed}/drift/results)
file(RELATIVE_PATH package_parent ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/drift_bench)
set(libraries ${package_parent})
configure_file(launcher.in ${CMAKE_CURRENT_BINARY_DIR}/drift @ONLY)
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/drift TYPE BIN)

if(TARGET unit_tests)
  drift_find_python(test_python "import fastjsonschema, jsonschema, matplotlib, numpy, pytest, tomli")
  # The files that start PyTorch are slow, and run side by side. The others share their result files.
  set(folder ${PROJECT_SOURCE_DIR}/tests/tool)
  file(GLOB slow CONFIGURE_DEPENDS ${folder}/test_why_*.py ${folder}/test_wheel.py)
  set(pytest ${test_python} -B -m pytest -q -p no:cacheprovider)
  set(names tool)
  foreach(file ${slow})
    string(REGEX REPLACE ".*/test_(.*)\\.py" "tool.\\1" name ${file})
    add_test(NAME ${name} COMMAND ${pytest} ${file})
    list(APPEND names ${name})
  endforeach()
  list(TRANSFORM slow PREPEND --ignore=)
  add_test(NAME tool COMMAND ${pytest} ${folder} ${slow})
  set_tests_properties(${names} PROPERTIES COST 100 LABELS cpu ENVIRONMENT
    "DRIFT_BUILD_DIR=${PROJECT_BINARY_DIR};DRIFT_SANITIZE=${DRIFT_SANITIZE}")
endif()
