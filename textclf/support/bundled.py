"""Finds the recipes and the sample that are installed with textclf."""

from importlib import resources

# The one file among the recipes that is none.
ENCODER_TABLE = "encoders"


def model_names() -> list[str]:
    files = resources.files("textclf.recipes").iterdir()
    return sorted({file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml")} - {ENCODER_TABLE})


def recipe_text(model_name: str) -> str:
    return resources.files("textclf.recipes").joinpath(f"{model_name}.toml").read_text(encoding="utf-8")


def sample_path(file_name: str) -> str:
    return str(resources.files("textclf.sample") / file_name)
