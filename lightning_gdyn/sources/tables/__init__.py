"""A user's own graph, from an edge list and a table of nodes.

These make no difference to the result:

- Cells are separated by semicolons, tabs, bars or spaces, are quoted, or have spaces around them.
- Numbers have decimal commas or thousands marks.
- The file has a byte-order mark, empty rows, any kind of line end, or either Unicode form of accents.
- The header is missing, starts with `#`, or has no cell for R's row names.

These are handled, and the run says what it skipped, merged or kept:

- The file has a title, a banner above the header, `# ` comments or a repeated header.
- An edge's end is blank, or is `NULL`, `NA` or the like and the table of nodes has no such id.
- An edge is a self-loop, is repeated, or is listed both ways.
- An id is in only one of the two files.

These stop the run:

- One node has two labels, or two values in a column. Two labels differ only in letter case.
- A node's id is blank. An edge leads to a list of ids.
- Under a fifth of the table's ids are in the edges, and under a fifth of each end's ids are in the table. If that is
  right, give `--id`, `--source` and `--target`.
- A row has too few or too many cells, has a quote that is never closed, or is a row of totals.
- A column of numbers holds a word, or holds `1,234` where nothing shows which mark is the decimal one.
- Some bytes are not valid in the encoding.

Some formats have rules of their own:

- JSON's keys have no order, so the last is not taken for the label.
- In Excel's formats, a cell merged over several rows counts in each.
- A graph file's default values fill the gaps in its nodes' attributes.
- Labels in `nodes` or `label` replace the `y` and the masks of a PyG `Data`.
- Without edges or a column of ids, the ids are a frame's index or the rows' numbers from 0.

Numbers are standardised, but a column of two values becomes 0 and 1, and sparse counts keep their zeros. Outliers
beyond Tukey's outer fences are moved closer, keeping their order, so that they do not flatten the other values. Numbers
look like ids if they all differ, and either the column is named like an id or there are at least 50 and they are evenly
spaced; a column called `rank`, `year` or the like is kept. Tf-idf has logarithmic counts and rows of length 1.

Also refused are a file that unpacks to over 16 MB and 500 times its size, an `.xlsx` sheet that spans over 2 million
cells and is over 99% empty, and a weight over 10³⁰ times the median. A weight under 10⁻³⁰ times the median is raised to
that.

The run also stops if one file has the id `Ann` and the other `ann`, or if one counts from 0 and the other from 1.
"""

from lightning_gdyn.sources.tables.dataset import Tables

__all__ = ["Tables"]
