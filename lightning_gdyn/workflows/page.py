"""The public import path of `write_page` and of a page's parts."""

from lightning_gdyn.runtime.page import Plot, Section, Table, write_page

__all__ = ["Plot", "Section", "Table", "write_page"]
