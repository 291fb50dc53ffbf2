"""The kernel with which both the motifs and the ladders pack end: values to scores."""
