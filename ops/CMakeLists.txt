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
target_compile_options(kernel_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-fwrapv;-fno-math-errno;-fno-trapping-math>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xfatbin=-compress-all>")

add_library(kernels SHARED)
set_target_properties(kernels PROPERTIES OUTPUT_NAME tf_fastops_kernels
  UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

# Compiles files as one, so their private names must differ. Headers take most of a small file's time.
function(compile_together group)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  list(FILTER files EXCLUDE REGEX "/(atomic|warpgroup)[a-z_]*\\.cu$") # these have targets of their own
  target_sources(kernels PRIVATE ${files})
  set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${group})
endfunction()

compile_together(core registry.cc core/*.cc core/cpu/*.cc)
compile_together(bilateral bilateral/*.cc bilateral/*/*plan.cc)
compile_together(hadamard hadamard/*.cc hadamard/*/*plan.cc)
compile_together(scatter scatter/*.cc scatter/cpu/plan.cc scatter/cpu/scalar/*.cc)
compile_together(scatter_for_gpu scatter/cuda/*.cc)
compile_together(graph graph/*.cc)
compile_together(neighbours_and_products graph/neighbour_ops.cc graph/segment_matmul.cc)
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
  add_library(${target} OBJECT ${vectorised})
  target_link_libraries(${target} PRIVATE kernel_options)
  target_compile_definitions(${target} PRIVATE
    FASTOPS_TARGET=${target} HWY_BASELINE_TARGETS=${highway_target} HWY_COMPILE_ONLY_STATIC)
  target_link_libraries(kernels PRIVATE ${target})
  # Parsing Highway takes about half of a file's time. ccache cannot cache what uses a precompiled
  # header. In one, gcc forgets the pragmas that excuse `x = x`, its intrinsics' way to leave x unset.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${target} PRIVATE <hwy/highway.h>)
    target_compile_options(${target} PRIVATE -Wno-init-self)
  endif()
endforeach()

if(FASTOPS_CUDA)
  compile_together(core_cuda core/cuda/*.cu)
  compile_together(bilateral_cuda bilateral/cuda/*.cu)
  compile_together(hadamard_cuda hadamard/cuda/*.cu)
  compile_together(scatter_cuda scatter/cuda/*.cu)
  compile_together(graph_cuda graph/cuda/*.cu)
  compile_together(neighbours_cuda graph/cuda/neighbours.cu)
  compile_together(segment_matmul_cuda graph/cuda/segment_matmul.cu)
  # These take long enough to keep a core busy alone. Beside entry.cu, either reduce file would also
  # compile the other's kernels.
  set_source_files_properties(hadamard/cuda/hadamard_transform.cu hadamard/cuda/quantized_matmul.cu
    scatter/cuda/reduce_32.cu scatter/cuda/reduce_64.cu
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # Atomics of four floats came with 9.0; see cmake/cuda.cmake.
  add_library(atomics OBJECT scatter/cuda/atomics.cu scatter/cuda/atomic_softmax.cu
              graph/cuda/atomics.cu)
  set_target_properties(atomics PROPERTIES USES_COMPUTE_90 ON)
  target_link_libraries(atomics PRIVATE kernel_options)
  target_link_libraries(kernels PRIVATE atomics)
  # Only 9.0 has `wgmma`, and only under its own name.
  if(cuda_architectures MATCHES "(^| )90(-real)?( |$)")
    add_library(warpgroups OBJECT graph/cuda/warpgroup_product.cu)
    set_target_properties(warpgroups PROPERTIES CUDA_ARCHITECTURES OFF HAS_OWN_ARCHITECTURE ON)
    target_compile_options(warpgroups PRIVATE -gencode=arch=compute_90a,code=sm_90a)
    target_link_libraries(warpgroups PRIVATE kernel_options)
    target_link_libraries(kernels PRIVATE warpgroups)
    set_property(SOURCE graph/cuda/segment_matmul.cu
      PROPERTY COMPILE_DEFINITIONS FASTOPS_WITH_WARPGROUPS)
  endif()
  target_compile_definitions(kernel_options INTERFACE
    FASTOPS_WITH_CUDA FASTOPS_CUDA_ARCHITECTURES="${cuda_architectures}")
endif()
