add_library(harness MODULE harness.cu "${PROJECT_SOURCE_DIR}/ops/core/cuda/launch.cu")
set_target_properties(harness PROPERTIES
  OUTPUT_NAME tf_fastops_harness BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
target_link_libraries(harness PRIVATE kernels kernel_options)
