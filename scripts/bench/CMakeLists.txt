add_library(harness MODULE harness.cu)
set_target_properties(harness PROPERTIES
  OUTPUT_NAME tf_fastops_harness BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
target_include_directories(harness PRIVATE "${PROJECT_SOURCE_DIR}/ops")
target_link_libraries(harness PRIVATE kernels)
