"""The first stage: files, frames and graphs become sheets of cells under their headers."""
