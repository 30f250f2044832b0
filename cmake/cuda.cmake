# Enables CUDA. The compiler is CUDACXX, else the one from PyPI, else the nvcc on the PATH.

# CMake would report an architecture that cannot be built as a broken compiler.
function(check_architectures)
  set(nvcc "${CMAKE_CUDA_COMPILER}")
  set(wanted "${CMAKE_CUDA_ARCHITECTURES}")
  if(NOT nvcc)
    get_filename_component(nvcc "$ENV{CUDACXX}" PROGRAM PROGRAM_ARGS flags)
    separate_arguments(flags)
  endif()
  if(NOT wanted)
    set(wanted "$ENV{CUDAARCHS}")
  endif()
  execute_process(COMMAND "${nvcc}" ${flags} --list-gpu-arch
    OUTPUT_VARIABLE offered RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "The CUDA compiler $ENV{CUDACXX} does not run. Correct CUDACXX, or unset it.")
  endif()
  string(REGEX MATCHALL "[0-9]+" offered "${offered}")
  list(FILTER offered EXCLUDE REGEX "^[0-6].$")
  string(REGEX MATCHALL "[0-9.]+" wanted "${wanted}")
  list(REMOVE_ITEM wanted ${offered})
  if(wanted)
    list(JOIN offered ", " offered)
    message(FATAL_ERROR "tf-fastops cannot be built for GPU architecture ${wanted} with ${nvcc}, "
      "only for ${offered}. Set CUDAARCHS to some of those, or CUDACXX to another nvcc (70 needs "
      "CUDA 12, and nothing older works), or FASTOPS_CUDA=OFF for the CPU alone.")
  endif()
endfunction()

if(NOT CMAKE_CUDA_COMPILER AND "$ENV{CUDACXX}" STREQUAL "")
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import nvidia; print(*(p + '/cu13/bin' for p in nvidia.__path__), sep=';', end='')"
    OUTPUT_VARIABLE from_pypi ERROR_QUIET)
  find_program(nvcc nvcc HINTS ${from_pypi} PATHS /usr/local/cuda/bin NO_CACHE)
  if(NOT nvcc)
    message(FATAL_ERROR "No CUDA compiler was found. Set CUDACXX to an nvcc, or run "
      "pip install 'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.2.2', "
      "or build for the CPU alone with -DFASTOPS_CUDA=OFF.")
  endif()
  set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "CUDA compiler")
  cmake_path(GET nvcc PARENT_PATH bin)
  if(bin IN_LIST from_pypi)
    # That nvcc looks for its runtime in lib64, but the wheel has it in lib.
    string(APPEND CMAKE_CUDA_FLAGS_INIT " -L\"${bin}/../lib\"")
  endif()
endif()

# CUDAARCHS, else the GPUs of this machine, else a short list. The last one also gets PTX.
if(NOT CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE local ERROR_QUIET RESULT_VARIABLE no_gpu)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" local "${local}")
  string(REPLACE "." "" architectures "${local}")
  list(REMOVE_DUPLICATES architectures)
  if(no_gpu OR NOT architectures)
    set(architectures 75-real 80-real 90)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures")
endif()

check_architectures()

set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
# Not CMAKE_CUDA_STANDARD, which CMake 3.25.1 silently lowers to 17.
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>")
string(REPLACE ";" " " cuda_architectures "${CMAKE_CUDA_ARCHITECTURES}")
