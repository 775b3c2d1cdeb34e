"""Makes steps and inferences of the loop's spans."""
