"""Brings the configuration of a model in an older format up to date. Its arrays never change."""

from typing import Any


def upgraded(kind: str, config: dict[str, Any], version: int) -> dict[str, Any]:
    """Returns a configuration in the current format, which gives the answers that it always did."""
    return _from_version_1(kind, config) if version == 1 else config


def _from_version_1(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    config = {"notes": [], "doubts": []} | config
    if kind == "classifier" and (table := config["inputs"]["table"]):
        config["notes"] = table.pop("notes")
        table |= {"decimal": [], "version": 1}
        for column in table["used"]:
            if not column["categories"]:
                del column["categories"]
    if kind == "topic_model":
        config["params"], config["settings"] = config.pop("arguments"), config.pop("recipe")
        config["vocabulary"]["version"] = 1
    return config
