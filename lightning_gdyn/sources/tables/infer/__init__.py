"""The second stage: each choice that the user left open is made from the data, as a plain value."""
