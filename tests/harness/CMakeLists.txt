add_library(harness MODULE harness.cc)
if(FASTOPS_CUDA)
  target_sources(harness PRIVATE harness_gpu.cu "${PROJECT_SOURCE_DIR}/ops/core/cuda/launch.cu")
  cuda_features_up_to(75 harness)
endif()
set_target_properties(harness PROPERTIES OUTPUT_NAME tf_fastops_harness
  CXX_STANDARD 20 CXX_SCAN_FOR_MODULES OFF BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
target_link_libraries(harness PRIVATE kernels kernel_options)
