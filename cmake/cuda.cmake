# Enables CUDA, and sets `cuda_architectures` to the text that users are shown.

# Checks the machine, and caches what CMake then reads.
function(choose_toolchain)
  include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/nvcc.cmake")
  if("$ENV{CUDACXX}" STREQUAL "")
    set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "CUDA compiler")
  endif()
  if(host_compiler)
    set(CMAKE_CUDA_HOST_COMPILER "${host_compiler}" CACHE FILEPATH "nvcc's host compiler")
  endif()
  if(NOT architectures STREQUAL "")
    set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures")
  endif()
  list(GET nvcc 0 program)
  if(program IN_LIST from_pypi)
    # That nvcc looks for its runtime in lib64, but the wheel has it in lib.
    cmake_path(GET program PARENT_PATH bin)
    set(CMAKE_CUDA_FLAGS_INIT "${CMAKE_CUDA_FLAGS_INIT} -L\"${bin}/../lib\"" PARENT_SCOPE)
  endif()
  set(FASTOPS_OFFERED_ARCHITECTURES "${offered_architectures}" CACHE INTERNAL "")
endfunction()

if(NOT FASTOPS_OFFERED_ARCHITECTURES)
  choose_toolchain()
endif()

if(NOT "${CMAKE_CUDA_ARCHITECTURES}" STREQUAL "")
  string(REPLACE ";" " " cuda_architectures "${CMAKE_CUDA_ARCHITECTURES}")
else()
  # Any GPU may come. Each major version needs machine code of its own.
  set(majors ${FASTOPS_OFFERED_ARCHITECTURES})
  list(FILTER majors INCLUDE REGEX "^(75|80|90|100|120)$")
  list(SORT majors COMPARE NATURAL)
  list(JOIN majors " " cuda_architectures)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
endif()

# Says that a target's kernels use nothing newer than this architecture. In a build for any GPU, one
# pass of nvcc's front end, its slower half, then serves all from there on, and one more the older.
function(cuda_features_up_to newest target)
  if(NOT majors)
    return()
  endif()
  set(options -DFASTOPS_SHARED_PTX -gencode=arch=compute_${newest},code=compute_${newest})
  foreach(major IN LISTS majors)
    if(major LESS newest)
      list(APPEND options -gencode=arch=compute_75,code=sm_${major})
    else()
      list(APPEND options -gencode=arch=compute_${newest},code=sm_${major})
    endif()
  endforeach()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
endfunction()

set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
# Not CMAKE_CUDA_STANDARD, which CMake 3.25.1 silently lowers to 17.
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>")
