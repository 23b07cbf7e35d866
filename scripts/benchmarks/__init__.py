"""The benchmark's cases. A module takes part by defining `CASES`."""
