"""The readers that users import. Each module only gathers names from the layers below."""
