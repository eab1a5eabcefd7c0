"""What is wrong with the frames and the ground of a series: the findings, and their page."""
