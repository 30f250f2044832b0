"""Describes the installation, and finds what is wrong with it."""

import importlib.metadata
import platform
import shutil
import subprocess
import sys
import warnings


def _show(label: str, value: object) -> None:
    print(f"{label:13}{value}", flush=True)


def _installed(*names: str) -> str:
    found = (entry for name in names for entry in importlib.metadata.distributions(name=name))
    return ", ".join(f"{entry.name} {entry.version}" for entry in found) or "none installed"


def _show_gpus() -> bool:
    """Whether the driver has any, whatever TensorFlow makes of them."""
    gpus, driver = [], "none"
    if program := shutil.which("nvidia-smi"):
        query = [program, "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, check=False)
        if answer.returncode:
            driver = f"nvidia-smi failed: {(answer.stdout or answer.stderr).strip()}"
        else:
            for line in answer.stdout.splitlines():
                name, capability, driver = line.rsplit(", ", 2)
                gpus.append(f"{name}, compute capability {capability}")
    for gpu in gpus or ["none"]:
        _show("GPU", gpu)
    _show("driver", driver)
    return bool(gpus)


def examine() -> list[str]:
    """Print a report, and return the problems, each with its fix."""
    _show("package", _installed("tf-fastops"))
    _show("Python", f"{platform.python_version()} on {platform.platform()}, {sys.executable}")
    _show("TensorFlow", _installed("tensorflow", "tensorflow-cpu", "tf-nightly", "keras"))
    has_gpu = _show_gpus()
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", module="tf_fastops")
            import tf_fastops as fo
    except (ImportError, ValueError) as error:
        return [str(error)]
    problems = [str(warning.message) for warning in caught if "tf-fastops" in str(warning.message)]

    import tensorflow as tf

    from . import trials

    tf.get_logger().setLevel("ERROR")  # it would take the many small functions for retracing
    info = fo.build_info()
    architectures = " ".join(info["cuda_architectures"])
    _show("binding", f"for TensorFlow {info['tensorflow']}, {fo.library_path()}")
    _show("CPU target", info["cpu_target"])
    _show("CUDA", f"{info['cuda']}, built for {architectures}" if info["cuda"] else "not built")

    gpus = tf.config.list_physical_devices("GPU")
    if has_gpu and not gpus:
        _show(
            "note",
            "TensorFlow sees no GPU. To use it, `pip install 'tensorflow[and-cuda]'` in place of "
            "tensorflow-cpu, and check CUDA_VISIBLE_DEVICES.",
        )
    width = max(map(len, trials.KNOWN))
    for device in ["CPU:0", *(f"GPU:{number}" for number in range(len(gpus)) if info["cuda"])]:
        failures = trials.failures(device)
        for name in trials.KNOWN:
            _show(device, f"{name:{width}} {'FAILED' if name in failures else 'ok'}")
        # They nearly always share one cause.
        problems += [f"{name} on {device}: {why}" for name, why in failures.items()][:1]
    return problems
