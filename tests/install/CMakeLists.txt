# A consumer is built without the sanitizers, so it could not load their library.
if(STROP_SANITIZE OR STROP_SANITIZE_THREADS)
  return()
endif()

foreach(script IN ITEMS installed embedded)
  add_test(NAME Install.${script} COMMAND ${CMAKE_COMMAND}
    -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR} -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${script}
    -DCXX=${CMAKE_CXX_COMPILER} -DGENERATOR=${CMAKE_GENERATOR} -DLIBDIR=${CMAKE_INSTALL_LIBDIR}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/${script}.cmake)
  set_tests_properties(Install.${script} PROPERTIES LABELS install TIMEOUT 900 COST 50)
endforeach()
