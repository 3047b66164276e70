"""2DSML (Chen, Tong, Liu and Cai, 2012), and the metrics that are special cases of it."""
