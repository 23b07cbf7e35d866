"""Ships `configs/` inside the package, which `pyproject.toml` can only do with a list of every subpackage."""

from setuptools import find_namespace_packages, find_packages, setup

configs = [f"lightning_gdyn.{name}" for name in find_namespace_packages(include=["configs*"])]
setup(
    packages=[*find_packages(include=["lightning_gdyn*"]), *configs],
    package_dir={"lightning_gdyn": "lightning_gdyn", "lightning_gdyn.configs": "configs"},
)
