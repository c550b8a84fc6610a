"""Tells GPU failures apart by their text, since their exception types mislead."""

_BACKEND_REMEDY = "cuDNN is usually short of GPU memory or of the wrong version: `textclf doctor` checks both."
_COMPILER_REMEDY = (
    "CUDA's libdevice or ptxas is probably missing: in textclf's source folder, run pip install \".[cuda]\"."
)

# Messages of cuDNN and of autotuning, in current and older TensorFlow releases.
BACKEND_MESSAGES = (
    "Failed to get convolution algorithm",
    "Fail to find the dnn implementation",
    "DNN library is not found",
    "DNN library initialization failed",
    "Failed to determine best cudnn convolution algorithm",
    "No algorithm worked",
    "No DNN in stream executor",
    "No DNN for stream",
    "No DNN support for stream",
    "Dnn is not supported",
    "Failed to call DoRnnForward",
    "Failed to call DoRnnBackward",
    "cuDNN launch failure",
    "Autotuning failed for HLO",
    "No supported config found for HLO",
    "All algorithms tried for",
    # Without libdevice the exception has only the second text. The first is in TensorFlow's log.
    "libdevice not found",
    "JIT compilation failed",
    "CUDNN_STATUS_",
)
MEMORY_MESSAGES = (
    "OOM when allocating",
    "Failed to allocate request for",
    "Out of memory while trying to allocate",
    "failed to allocate memory",
    "Dst tensor is not initialized",
)


def backend_failure(message: str) -> str | None:
    """The known cuDNN or autotuning message that `message` contains, if any."""
    return next((text for text in BACKEND_MESSAGES if text.lower() in message.lower()), None)


def remedy_for(symptom: str) -> str:
    return _COMPILER_REMEDY if symptom in ("libdevice not found", "JIT compilation failed") else _BACKEND_REMEDY


def is_out_of_memory(message: str) -> bool:
    # Autotuning quotes the allocation failures of the algorithms that it tried; another algorithm is the cure then.
    return any(text.lower() in message.lower() for text in MEMORY_MESSAGES) and backend_failure(message) is None
