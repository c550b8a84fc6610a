"""A model on disk and in a pickle: the manifest, the folder, and the upgrade of earlier formats."""
