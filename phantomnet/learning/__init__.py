"""From labels to a calibrated model, for each network that can be trained."""
