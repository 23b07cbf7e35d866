"""Whether labels that are whole numbers are the codes of classes, or a quantity such as a count."""

from lightning_gdyn.sources.whole_numbers.meaning import meaning_of

__all__ = ["meaning_of"]
