# What the CUDA kernels are built for. Sets `driver` (its major version, or nothing), `architectures`
# (nothing if any GPU may come) and `oldest_architecture`.

function(ask_nvidia_smi field pattern result)
  execute_process(COMMAND nvidia-smi --query-gpu=${field} --format=csv,noheader
    OUTPUT_VARIABLE answer ERROR_QUIET RESULT_VARIABLE failed)
  string(REPLACE "\n" ";" answer "${answer}")
  list(FILTER answer INCLUDE REGEX "${pattern}")
  list(REMOVE_DUPLICATES answer)
  if(NOT failed)
    set(${result} "${answer}" PARENT_SCOPE)
  endif()
endfunction()

set(driver "")
set(architectures "")
if(NOT DEFINED ENV{CUDA_VISIBLE_DEVICES} OR NOT "$ENV{CUDA_VISIBLE_DEVICES}" MATCHES "^(-1)?$")
  ask_nvidia_smi(driver_version "^[0-9]+\\." driver)
  ask_nvidia_smi(compute_cap "^[0-9]+\\.[0-9]$" architectures)
  string(REGEX MATCH "^[0-9]+" driver "${driver}")
  string(REPLACE "." "" architectures "${architectures}")
endif()

if(NOT "${CMAKE_CUDA_ARCHITECTURES}" STREQUAL "")
  set(architectures "${CMAKE_CUDA_ARCHITECTURES}")
elseif(NOT "$ENV{CUDAARCHS}" STREQUAL "")
  set(architectures "$ENV{CUDAARCHS}")
endif()

string(REGEX MATCHALL "[0-9.]+" architecture_numbers "${architectures}")
list(SORT architecture_numbers COMPARE NATURAL)
string(REGEX MATCH "^[0-9.]+" oldest_architecture "${architecture_numbers}")

set(cpu_alone "To build for the CPU alone, set FASTOPS_CUDA=OFF.")
if(driver LESS 525)
  message(FATAL_ERROR "The NVIDIA driver is version ${driver}, but tf-fastops and TensorFlow need "
    "525 or later. Upgrade it. ${cpu_alone}")
endif()
if(oldest_architecture LESS 70)
  message(FATAL_ERROR "tf-fastops cannot be built for GPU architecture ${oldest_architecture}, "
    "only for 70 and later. Set CUDAARCHS to those of your other GPUs, such as 86 or '80;90'. "
    "${cpu_alone}")
endif()
