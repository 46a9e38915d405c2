"""Topic models over packed bags of words."""
