"""One TOML recipe for each model name."""
