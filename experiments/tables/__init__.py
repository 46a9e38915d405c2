"""The published tables that rll-reproduce reruns."""
