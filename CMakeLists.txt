cmake_minimum_required(VERSION 3.25)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
project(tf_fastops LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  message(FATAL_ERROR "tf-fastops supports Linux (WSL 2 too) on x86-64 and aarch64, "
    "not ${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

if((CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14))
  message(FATAL_ERROR "tf-fastops needs gcc 11 or clang 14, or later; ${CMAKE_CXX_COMPILER} is "
    "version ${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer compiler.")
endif()

set(cuda_by_default ON)
if(NOT "$ENV{FASTOPS_CUDA}" STREQUAL "")
  set(cuda_by_default "$ENV{FASTOPS_CUDA}")
endif()
option(FASTOPS_CUDA "Build the CUDA kernels" ${cuda_by_default})

include(ops/tensorflow/tensorflow.cmake)
include(third_party/highway.cmake)
if(FASTOPS_CUDA)
  include(cmake/cuda.cmake)
endif()

# The build folder is laid out as the installed package is: PYTHONPATH=build imports it.
set(package "${PROJECT_BINARY_DIR}/tf_fastops")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${package}/_lib")

# The adapters are the longest compilation. In this order, and with this dependency, Ninja starts
# them early; else they run last, on one core.
add_subdirectory(ops/tensorflow)
add_subdirectory(ops)
add_dependencies(kernels adapters)
if(NOT SKBUILD)
  add_subdirectory(tests/harness)
endif()
include(cmake/package.cmake)
