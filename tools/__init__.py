"""Programs that development needs and the product does not."""
