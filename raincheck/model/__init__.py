"""The U-Net, its training and model files."""
