"""Networks that give class logits, and their training objective."""
