"""Keras callbacks that end a run well, or keep it from failing silently. All of them work in stock `fit` too."""

from textclf.support.installs import require_full_install

require_full_install(__name__, ("keras",))

from textclf.callbacks.conv_algorithm_fallback import ConvAlgorithmFallback
from textclf.callbacks.early_stopping import EarlyStopping
from textclf.callbacks.gpu_memory_growth import GpuMemoryGrowth
from textclf.callbacks.gradient_monitor import GradientMonitor
from textclf.callbacks.numeric_guard import NumericGuard

__all__ = ["ConvAlgorithmFallback", "EarlyStopping", "GpuMemoryGrowth", "GradientMonitor", "NumericGuard"]
