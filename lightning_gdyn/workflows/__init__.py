"""Jobs made of many runs: sweeps, diagnoses and figures."""
