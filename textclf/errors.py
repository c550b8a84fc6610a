"""The errors that textclf raises. A message gives the place, the cause and the remedy."""


class TextclfError(Exception):
    """The base of every error that textclf raises on purpose."""


class InputError(TextclfError, ValueError):
    """Data, a setting or a path cannot be used as given. The command line exits with status 2."""


class SettingsError(InputError):
    """A recipe or setting is unknown or out of range."""


class ModelFolderError(InputError):
    """A model folder is missing, damaged, foreign, in use, or from a newer release."""


class MissingLibraryError(InputError, ImportError):
    """A feature needs a library that this install leaves out."""


class TrainingError(TextclfError, RuntimeError):
    """A run started and could not finish. The command line exits with status 1."""


class WorkerError(TrainingError):
    """Another worker of the run failed, or is missing."""


class DeviceError(TextclfError, RuntimeError):
    """A device cannot do the work, and no fallback is left."""


class WriteError(TextclfError, OSError):
    """A file could not be written. Whatever was there before is unchanged."""
