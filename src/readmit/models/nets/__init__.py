"""Neural networks: an encoder and a head under one training loop. Only this package imports torch."""
