"""Makes profiles of saved files, with the statistics and the detector that a live job gets."""
