"""Jobs made of many runs: sweeps, labelling a graph, reports and figures."""
