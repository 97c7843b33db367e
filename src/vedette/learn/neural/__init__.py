"""Dense networks: `network` trains them with PyTorch, and `layers` turns them into graphs."""
