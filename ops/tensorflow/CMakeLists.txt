# The binding. The main build includes this file; the loader builds it alone, against installed
# kernels (FASTOPS_KERNELS), when the user's TensorFlow has no binding yet.
cmake_minimum_required(VERSION 3.25)
project(tf_fastops_binding LANGUAGES CXX)

include(tensorflow.cmake)

if(FASTOPS_KERNELS)
  add_library(kernels SHARED IMPORTED)
  set_target_properties(kernels PROPERTIES
    IMPORTED_LOCATION "${FASTOPS_KERNELS}" IMPORTED_SONAME libtf_fastops_kernels.so)
endif()

add_library(adapters OBJECT xla_kernel.cc kernel.cc definitions.cc xla_handler.cc)
set_target_properties(adapters PROPERTIES
  UNITY_BUILD ON # TensorFlow's headers take most of the time
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(adapters PRIVATE ..)
target_include_directories(adapters SYSTEM PRIVATE
  "${TF_INCLUDE}" "${TF_INCLUDE}/external/highwayhash" "${TF_INCLUDE}/external/farmhash_archive/src")
# TensorFlow's classes have another layout without NDEBUG. -O1, as this code is not hot.
target_compile_options(adapters PRIVATE ${TF_COMPILE_FLAGS} -DNDEBUG -O1 -Wall)

add_library(binding MODULE $<TARGET_OBJECTS:adapters>)
set_target_properties(binding PROPERTIES
  OUTPUT_NAME "tf_fastops_binding-${TF_VERSION}"
  LINK_DEPENDS_NO_SHARED ON # this link is slow, and new kernels do not change it
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN")
# -L goes among the options: among the libraries, CMake would not quote a path with spaces.
set(search_path ${TF_LINK_FLAGS})
list(FILTER search_path INCLUDE REGEX "^-L")
list(REMOVE_ITEM TF_LINK_FLAGS ${search_path})
target_link_libraries(binding PRIVATE kernels ${TF_LINK_FLAGS} -l:libtensorflow_cc.so.2)
target_link_options(binding PRIVATE ${search_path} LINKER:--no-undefined)
