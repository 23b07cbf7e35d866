"""The kernels of infinitely wide networks."""

__all__: list[str] = []
