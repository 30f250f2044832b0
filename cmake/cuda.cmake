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
  # Any GPU may come. Each major version needs machine code of its own, but most kernels use nothing
  # newer than 8.0, so one pass of the front end, the slower half of nvcc, serves all from there on.
  # A target with the property USES_COMPUTE_90 has its second pass for 9.0 instead.
  set(modern ${FASTOPS_OFFERED_ARCHITECTURES})
  list(FILTER modern INCLUDE REGEX "^(80|90|100|120)$")
  list(SORT modern COMPARE NATURAL)
  list(JOIN modern ",sm_" codes)
  string(REPLACE "80,sm_" "" newer "${codes}")
  set(split "$<BOOL:$<TARGET_PROPERTY:USES_COMPUTE_90>>")
  set(usual "$<COMPILE_LANGUAGE:CUDA>,$<NOT:$<BOOL:$<TARGET_PROPERTY:HAS_OWN_ARCHITECTURE>>>")
  add_compile_options(
    "$<$<AND:${usual}>:-DFASTOPS_SHARED_PTX>"
    "$<$<AND:${usual}>:-gencode=arch=compute_75,code=sm_75>"
    "$<$<AND:${usual},$<NOT:${split}>>:-gencode=arch=compute_80,code=[sm_${codes},compute_80]>"
    "$<$<AND:${usual},${split}>:-gencode=arch=compute_75,code=sm_80>"
    "$<$<AND:${usual},${split}>:-gencode=arch=compute_90,code=[sm_${newer},compute_90]>")
  string(JOIN " " cuda_architectures 75 ${modern})
  set(CMAKE_CUDA_ARCHITECTURES OFF)
endif()

set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
# Not CMAKE_CUDA_STANDARD, which CMake 3.25.1 silently lowers to 17.
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>")
