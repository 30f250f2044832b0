# Fills tf_fastops/_lib: the libraries, what they were built with, and the binding's source.
file(CONFIGURE OUTPUT "${package}/_lib/build.json" CONTENT [[
{"cuda": "@CMAKE_CUDA_COMPILER_VERSION@", "cuda_architectures": "@cuda_architectures@",
 "tensorflow_commit": "@TF_COMMIT@"}
]] @ONLY)

file(GLOB binding_source RELATIVE "${PROJECT_SOURCE_DIR}/ops" CONFIGURE_DEPENDS ops/tensorflow/*)
foreach(name IN LISTS binding_source ITEMS registry.h core/op.h core/tensor.h core/dtype.h core/error.h)
  configure_file("ops/${name}" "${package}/_lib/source/${name}" COPYONLY)
endforeach()

install(TARGETS kernels binding LIBRARY DESTINATION tf_fastops/_lib)
install(FILES "${package}/_lib/build.json" DESTINATION tf_fastops/_lib)
install(DIRECTORY "${package}/_lib/source" DESTINATION tf_fastops/_lib)

file(GLOB links "${package}/*.py")
file(REMOVE ${links} "${package}_cli") # a module may have gone
file(GLOB modules CONFIGURE_DEPENDS python/tf_fastops/*)
list(FILTER modules EXCLUDE REGEX __pycache__)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK "${module}" "${package}/${name}" SYMBOLIC)
endforeach()
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/python/tf_fastops_cli" "${package}_cli" SYMBOLIC)
