"""What every stage works with: a sheet of cells, and the numbers, dates and words in them."""
