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

file(GLOB plain CONFIGURE_DEPENDS registry.cc core/*.cc core/cpu/*.cc
  bilateral/*.cc hadamard/*.cc scatter/*.cc scatter/cpu/scalar/*.cc scatter/cuda/*.cc
  scatter/graph/*.cc)
add_library(kernels SHARED ${plain})
set_target_properties(kernels PROPERTIES OUTPUT_NAME tf_fastops_kernels)
target_link_libraries(kernels PRIVATE kernel_options)
target_link_options(kernels PRIVATE LINKER:--exclude-libs,ALL)

# One compilation for each CPU target; see core/cpu/simd.h.
file(GLOB vectorised CONFIGURE_DEPENDS bilateral/cpu/*.cc hadamard/cpu/*.cc scatter/cpu/*.cc
  scatter/graph/cpu/*.cc)
set(targets sse2 avx2 avx512)
set(highway_targets HWY_SSE2 HWY_AVX2 HWY_AVX3)
foreach(target highway_target IN ZIP_LISTS targets highway_targets)
  add_library(${target} OBJECT ${vectorised})
  target_link_libraries(${target} PRIVATE kernel_options)
  target_compile_definitions(${target} PRIVATE
    FASTOPS_TARGET=${target} HWY_BASELINE_TARGETS=${highway_target} HWY_COMPILE_ONLY_STATIC)
  target_link_libraries(kernels PRIVATE ${target})
  # Parsing Highway takes about half of a file's time. ccache cannot cache what uses a precompiled
  # header, and in one gcc forgets the pragmas that silence these warnings about its own intrinsics.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${target} PRIVATE <hwy/highway.h>)
    target_compile_options(${target} PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
endforeach()

if(FASTOPS_CUDA)
  file(GLOB cuda CONFIGURE_DEPENDS */cuda/*.cu scatter/graph/cuda/*.cu)
  target_sources(kernels PRIVATE ${cuda})
  target_compile_definitions(kernel_options INTERFACE
    FASTOPS_WITH_CUDA FASTOPS_CUDA_ARCHITECTURES="${cuda_architectures}")
endif()
