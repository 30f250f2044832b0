# The kernels library: all arithmetic, and no TensorFlow.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_library(kernel_options INTERFACE)
target_include_directories(kernel_options INTERFACE .)
target_include_directories(kernel_options SYSTEM INTERFACE "${HIGHWAY_INCLUDE}")
target_compile_definitions(kernel_options INTERFACE HWY_HEADER_ONLY)
# The host code of CUDA files only launches kernels, so -O1 serves it.
target_compile_options(kernel_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-fwrapv;-fno-math-errno;-fno-trapping-math>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xfatbin=-compress-all;-Xcompiler=-O1>")

add_library(kernels SHARED)
set_target_properties(kernels PROPERTIES OUTPUT_NAME tf_fastops_kernels)

# Compiles files as one, so their private names must differ. Headers take most of a small file's time.
# A file stays in the first group that names it.
function(compile_together target group)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  list(REMOVE_ITEM files "" ${grouped})
  target_sources(${target} PRIVATE ${files})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${group})
  set(grouped ${grouped} ${files} PARENT_SCOPE)
endfunction()

function(add_part name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE kernel_options)
  target_link_libraries(kernels PRIVATE ${name})
endfunction()

if(FASTOPS_CUDA)
  target_compile_definitions(kernel_options INTERFACE
    FASTOPS_WITH_CUDA FASTOPS_CUDA_ARCHITECTURES="${cuda_architectures}")

  # Atomics of four floats came with 9.0.
  add_part(atomics)
  cuda_features_up_to(90 atomics)
  compile_together(atomics atomics scatter/cuda/atomic*.cu graph/cuda/atomics.cu)

  # Only 9.0 has `wgmma`, and only under its own name.
  list(APPEND grouped "${CMAKE_CURRENT_SOURCE_DIR}/graph/cuda/warpgroup_product.cu")
  if(cuda_architectures MATCHES "(^| )90(-real)?( |$)")
    add_part(warpgroups graph/cuda/warpgroup_product.cu)
    set_target_properties(warpgroups PROPERTIES CUDA_ARCHITECTURES OFF)
    target_compile_options(warpgroups PRIVATE -gencode=arch=compute_90a,code=sm_90a)
    target_compile_definitions(kernel_options INTERFACE FASTOPS_WITH_WARPGROUPS)
  endif()

  # With 8.0 came bfloat16, asynchronous copies, and more threads on a multiprocessor.
  add_part(modern)
  cuda_features_up_to(80 modern)
  compile_together(modern reduce_32 scatter/cuda/reduce_32.cu)
  compile_together(modern hadamard_cuda hadamard/cuda/*.cu)
  compile_together(modern neighbours_and_products_cuda
    graph/cuda/neighbours.cu graph/cuda/segment_matmul.cu)
  compile_together(modern graph_cuda graph/cuda/*.cu)

  cuda_features_up_to(75 kernels)
  compile_together(kernels bilateral_cuda bilateral/cuda/*.cu)
  compile_together(kernels core_cuda core/cuda/*.cu)
  # Beside entry.cu, either reduce file would also compile the other's kernels.
  compile_together(kernels reduce_64 scatter/cuda/reduce_64.cu)
  compile_together(kernels scatter_cuda scatter/cuda/*.cu)
endif()

compile_together(kernels neighbours_and_products graph/neighbour_ops.cc graph/segment_matmul.cc)
compile_together(kernels core registry.cc core/*.cc core/cpu/*.cc)
compile_together(kernels bilateral bilateral/*.cc bilateral/*/*plan.cc)
compile_together(kernels hadamard hadamard/*.cc hadamard/*/*plan.cc)
compile_together(kernels scatter scatter/*.cc scatter/cpu/plan.cc scatter/cpu/scalar/*.cc)
compile_together(kernels scatter_for_gpu scatter/cuda/*.cc)
compile_together(kernels graph graph/*.cc)
target_link_libraries(kernels PRIVATE kernel_options)
target_link_options(kernels PRIVATE LINKER:--exclude-libs,ALL)

# One compilation for each CPU target; see target.h and simd.h in core/cpu.
file(GLOB vectorised CONFIGURE_DEPENDS bilateral/cpu/*.cc hadamard/cpu/*.cc scatter/cpu/*.cc
  graph/cpu/*.cc)
list(FILTER vectorised EXCLUDE REGEX "plan\\.cc$")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(targets neon)
  set(highway_targets HWY_NEON_WITHOUT_AES)
else()
  set(targets sse2 avx2 avx512)
  set(highway_targets HWY_SSE2 HWY_AVX2 HWY_AVX3)
endif()
foreach(target highway_target IN ZIP_LISTS targets highway_targets)
  add_part(${target} ${vectorised})
  target_compile_definitions(${target} PRIVATE
    FASTOPS_TARGET=${target} HWY_BASELINE_TARGETS=${highway_target} HWY_COMPILE_ONLY_STATIC)
  # Parsing Highway takes about half of a file's time. ccache cannot cache what uses a precompiled
  # header. In one, gcc forgets the pragmas that excuse `x = x`, its intrinsics' way to leave x unset.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${target} PRIVATE <hwy/highway.h>)
    target_compile_options(${target} PRIVATE -Wno-init-self)
  endif()
endforeach()
# Only processors from before 2013 run it, so it is built for a shorter install.
if(TARGET sse2)
  target_compile_options(sse2 PRIVATE -O2)
endif()
