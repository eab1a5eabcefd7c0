"""Image sequences for any network: which frames and crops, their store, and loading them."""
