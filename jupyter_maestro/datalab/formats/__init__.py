"""Training formats. Each is a pure function of a trajectory, and says what it had to change."""

from collections.abc import Callable

from ...jsontext import Json
from ...store.trajectory import Trajectory
from . import atif, chat, sharegpt

# Each takes a trajectory, and a list to which it adds its changes.
FORMATS: dict[str, Callable[[Trajectory, list[str]], Json]] = {
    "sharegpt": sharegpt.llama_factory,
    "sharegpt-hermes": sharegpt.hermes,
    "openai": chat.openai,
    "trl": chat.trl,
    "atif": atif.convert,
    "raw": lambda run, _: vars(run),
}
PREFERENCE = "preference"
NAMES = (*FORMATS, PREFERENCE)
