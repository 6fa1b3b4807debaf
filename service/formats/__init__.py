"""What only a server reads: uploads, tensors, and rows without names."""
