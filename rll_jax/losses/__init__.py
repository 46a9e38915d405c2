"""Pure losses and objectives: arrays in, arrays out."""
