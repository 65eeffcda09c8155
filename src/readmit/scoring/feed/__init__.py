"""Whether new records are whole, and like those that a model was trained on."""
