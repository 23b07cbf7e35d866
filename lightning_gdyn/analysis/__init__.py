"""The empirical NTK, alignments, homophily and bounds."""

__all__: list[str] = []
