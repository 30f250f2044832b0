# Asks tf.sysconfig for TF_VERSION, TF_COMMIT, TF_INCLUDE, TF_COMPILE_FLAGS and TF_LINK_FLAGS.
if(DEFINED TF_VERSION)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c [[
import tensorflow as tf
config = tf.sysconfig
flags = [flag for flag in config.get_compile_flags() if not flag.startswith("-I")]
print("\nanswer", tf.__version__, tf.__git_version__, config.get_include(), "|".join(flags),
      "|".join(config.get_link_flags()), sep=";", end="")
]]
  OUTPUT_VARIABLE answer ERROR_VARIABLE complaint RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "${Python_EXECUTABLE} cannot import TensorFlow. Install tensorflow or "
    "tensorflow-cpu there, or name another Python with -DPython_EXECUTABLE.\n${complaint}")
endif()

string(REGEX REPLACE ".*\nanswer;" "" answer "${answer}")
list(POP_FRONT answer TF_VERSION TF_COMMIT TF_INCLUDE TF_COMPILE_FLAGS TF_LINK_FLAGS)
string(REPLACE "|" ";" TF_COMPILE_FLAGS "${TF_COMPILE_FLAGS}")
string(REPLACE "|" ";" TF_LINK_FLAGS "${TF_LINK_FLAGS}")
