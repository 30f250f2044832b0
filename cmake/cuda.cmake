# Enables CUDA. The compiler is CUDACXX, else the one from PyPI, else the nvcc on the PATH.
if(NOT CMAKE_CUDA_COMPILER AND "$ENV{CUDACXX}" STREQUAL "")
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import nvidia; print(*(p + '/cu13/bin' for p in nvidia.__path__), sep=';', end='')"
    OUTPUT_VARIABLE from_pypi ERROR_QUIET)
  find_program(nvcc nvcc HINTS ${from_pypi} PATHS /usr/local/cuda/bin NO_CACHE)
  if(NOT nvcc)
    message(FATAL_ERROR "No CUDA compiler was found. Set CUDACXX to an nvcc, or run "
      "pip install 'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.3', "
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

set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
# Not CMAKE_CUDA_STANDARD, which CMake 3.25.1 silently lowers to 17.
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>")
string(REPLACE ";" " " cuda_architectures "${CMAKE_CUDA_ARCHITECTURES}")
