# Chooses an nvcc that suits the driver and the GPUs, and a host compiler with which it accepts the C
# library's headers. Sets `nvcc` (with CUDACXX's flags), `host_compiler` (nothing
# for nvcc's default) and `offered_architectures`, or stops and says what to install.
include("${CMAKE_CURRENT_LIST_DIR}/gpus.cmake")

# This gcc has C library headers of its own, which are old enough for CUDA 12 on any system.
set(get_cuda_12 [[
CUDA 12, with a compiler that suits it, installs without root:
 micromamba create -y -p ~/cuda12 -c conda-forge cuda-version=12.9 cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-cccl gxx_linux-64=13
 export CUDACXX=~/cuda12/bin/nvcc
Then install tf-fastops again. (conda and mamba take the same arguments.)]])

# Each folder's files that match, in the order of the folders, and the highest version first.
function(find_all result folders pattern)
  set(all "")
  foreach(folder IN LISTS folders)
    file(GLOB found "${folder}/${pattern}")
    list(SORT found COMPARE NATURAL ORDER DESCENDING)
    list(APPEND all ${found})
  endforeach()
  list(REMOVE_DUPLICATES all)
  set(${result} "${all}" PARENT_SCOPE)
endfunction()

# Sets `host_compiler`, or else `complaint` to the first error of the first that was tried.
function(find_host_compiler)
  set(hosts ${CMAKE_CUDA_HOST_COMPILER} $ENV{CUDAHOSTCXX})
  if(NOT hosts)
    list(GET nvcc 0 program)
    cmake_path(GET program PARENT_PATH bin)
    find_all(of_conda "${bin}" "*-conda-linux-gnu-g++")
    find_all(numbered "${path}" "g++-1[1-9]")
    set(hosts default ${of_conda} ${CMAKE_CXX_COMPILER} ${numbered})
  endif()
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS} $ENV{CUDAFLAGS}")
  set(ops "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../ops")
  set(complaint "")
  foreach(host IN LISTS hosts)
    string(REGEX REPLACE "^default$" "" host "${host}")
    list(TRANSFORM host PREPEND -ccbin= OUTPUT_VARIABLE choice)
    execute_process(
      COMMAND ${nvcc} ${flags} ${choice} -std=c++20 --expt-relaxed-constexpr "-I${ops}" -x cu
        -c "${ops}/core/cuda/launch.cuh" -o "${CMAKE_CURRENT_BINARY_DIR}/trial.o"
      OUTPUT_VARIABLE output ERROR_VARIABLE output RESULT_VARIABLE failed)
    if(NOT failed)
      set(host_compiler "${host}")
      set(complaint "")
      break()
    elseif(NOT complaint)
      string(REGEX MATCH "[^\n]*(error|fatal)[^\n]*" complaint "${output}\nerror: ${failed}")
    endif()
  endforeach()
  return(PROPAGATE host_compiler complaint)
endfunction()

# Sets `fault` to why `nvcc` will not do, or to nothing.
function(try_nvcc)
  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner ERROR_QUIET)
  if(NOT banner MATCHES "release ([0-9]+\\.[0-9]+)")
    set(fault "does not run. Correct CUDACXX, or unset it")
    return(PROPAGATE fault)
  endif()
  set(version ${CMAKE_MATCH_1})
  execute_process(COMMAND ${nvcc} --list-gpu-arch OUTPUT_VARIABLE offered_architectures)
  string(REGEX MATCHALL "[0-9]+" offered_architectures "${offered_architectures}")
  list(FILTER offered_architectures EXCLUDE REGEX "^[0-6].$")
  set(lacking "${architecture_numbers}")
  list(REMOVE_ITEM lacking ${offered_architectures})

  set(fault "")
  if(version VERSION_LESS 12)
    set(fault "is CUDA ${version}, older than 12")
  elseif(version VERSION_GREATER_EQUAL 13 AND driver LESS 580)
    set(fault "is CUDA ${version}, which needs driver 580, but this machine has ${driver}. \
Upgrade the driver, or use CUDA 12")
  elseif(lacking)
    list(JOIN lacking ", " lacking)
    list(JOIN offered_architectures ", " offered)
    set(fault "is CUDA ${version}, with which tf-fastops cannot be built for GPU architecture \
${lacking}, only for ${offered}. Set CUDAARCHS to some of those, or use another CUDA")
  else()
    find_host_compiler()
    if(complaint MATCHES "(gcc) versions later than ([0-9]+)")
      set(fault "is CUDA ${version}, which takes no gcc later than ${CMAKE_MATCH_2}. \
Install g++-${CMAKE_MATCH_2}, or set CUDAHOSTCXX to such a compiler")
    elseif(complaint)
      execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE library
        OUTPUT_STRIP_TRAILING_WHITESPACE)
      set(fault "is CUDA ${version}, which fails with this compiler and ${library}: ${complaint}")
    endif()
  endif()
  return(PROPAGATE fault host_compiler offered_architectures)
endfunction()

string(REPLACE ":" ";" path "$ENV{PATH}")
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
  OUTPUT_VARIABLE nvidia_packages ERROR_QUIET)
find_all(from_pypi "${nvidia_packages}" cu13/bin/nvcc)

set(nvcc_flags "")
if(CMAKE_CUDA_COMPILER)
  set(nvcc_flags ${CMAKE_CUDA_COMPILER})
  list(POP_FRONT nvcc_flags candidates)
elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
  get_filename_component(candidates "$ENV{CUDACXX}" PROGRAM PROGRAM_ARGS nvcc_flags)
  separate_arguments(nvcc_flags UNIX_COMMAND "${nvcc_flags}")
  if(NOT candidates)
    set(candidates "$ENV{CUDACXX}")
  endif()
else()
  find_all(on_path "${path}" nvcc)
  set(homes $ENV{CUDA_HOME} $ENV{CUDA_PATH} "${CMAKE_SYSROOT}/usr/local/cuda*" "${CMAKE_SYSROOT}/opt/cuda*")
  find_all(installed "${homes}" bin/nvcc)
  set(candidates ${from_pypi} ${on_path} ${installed})
  list(REMOVE_DUPLICATES candidates)
endif()

set(faults "")
foreach(candidate IN LISTS candidates)
  set(nvcc "${candidate}" ${nvcc_flags})
  try_nvcc()
  if(NOT fault)
    return()
  endif()
  string(APPEND faults " ${candidate} ${fault}.\n")
endforeach()

if(NOT candidates AND NOT driver LESS 580)
  set(faults " There is none. Run pip install 'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.2.2'.\n")
endif()
message(FATAL_ERROR "tf-fastops found no CUDA compiler that suits this machine.\n"
  "${faults}${get_cuda_12}\n${cpu_alone}")
